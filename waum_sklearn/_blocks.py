"""Cut work on large arrays into pieces of bounded size."""

from collections.abc import Iterator

# Enough values to hide Python's overhead, and few enough to stay in the cache.
BLOCK_VALUES = 2**17


def row_blocks(
    n_rows: int, width: int, n_values: int = BLOCK_VALUES
) -> Iterator[slice]:
    """Cut `n_rows` rows of `width` values into slices of about `n_values` values."""
    size = max(1, n_values // max(1, width))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))
