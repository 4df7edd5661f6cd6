"""Transformers that embed texts and images with a pretrained model.

They need the `embed` extra.
"""

from ._encoders import ImageEncoder, TextEncoder

__all__ = ["ImageEncoder", "TextEncoder"]
