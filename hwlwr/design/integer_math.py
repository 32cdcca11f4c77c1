"""Integer arithmetic for sizes and widths."""

__all__ = ["ceil_div", "ceil_log2"]


def ceil_div(numerator: int, denominator: int) -> int:
    """Return `numerator / denominator`, rounded up."""
    return -(-numerator // denominator)


def ceil_log2(count: int) -> int:
    """Return the width of an index into `count` items: 0 for a `count` of 0 or 1."""
    return max(count - 1, 0).bit_length()
