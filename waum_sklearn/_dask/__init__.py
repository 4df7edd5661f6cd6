"""Answers as a Dask DataFrame. Only `_mixin` is imported before one arrives."""
