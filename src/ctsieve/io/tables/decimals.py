"""Convert a column of short decimals with array operations, to the very values of `float`.

A whole number of up to 15 digits and a power of ten up to 1e22 are both exact in float64, so
their quotient is the correctly rounded value (Clinger's fast path). NumPy's own cast calls `float`
on each cell, and takes three times as long.
"""

import numpy as np
from numpy.typing import NDArray

MOST_DIGITS = 15
CHUNK_CELLS = 2**14  # so few that they stay in the processor's cache

_POWERS_OF_TEN = np.array([10**n for n in range(MOST_DIGITS + 1)], np.float64)


def short_decimals(cells: NDArray[np.bytes_]) -> NDArray[np.float64]:
    """The value of each cell such as `-12.5`, and NaN for any other. Cells are under 256 bytes."""
    values = np.empty(len(cells))
    for start in range(0, len(cells), CHUNK_CELLS):
        chunk = slice(start, start + CHUNK_CELLS)
        values[chunk] = _converted(cells[chunk, None].view(np.uint8).T.copy())
    return values


def _converted(letters: NDArray[np.uint8]) -> NDArray[np.float64]:
    """`letters` is (width, cells), with zeros after the end of each cell."""
    digits = letters - np.uint8(ord("0"))
    is_digit, is_point, is_negative = digits < 10, letters == ord("."), letters[0] == ord("-")
    count, points, length = (a.sum(0, np.uint8) for a in (is_digit, is_point, letters != 0))
    is_decimal = (is_negative + count + points == length) & (points <= 1)

    whole = np.zeros(letters.shape[1])
    for factor, digit in zip(is_digit * np.uint8(9) + np.uint8(1), digits * is_digit, strict=True):
        whole *= factor
        whole += digit
    point_at = (is_point * np.arange(len(letters), dtype=np.uint8)[:, None]).sum(0, np.uint8)
    whole /= _POWERS_OF_TEN.take((length - 1 - point_at) * points, mode="clip")
    whole *= 1 - 2 * is_negative.view(np.int8)
    whole[~is_decimal | (count == 0) | (count > MOST_DIGITS)] = np.nan
    return whole
