"""One self-contained web page about a fit."""

from ._page import html_report

__all__ = ["html_report"]
