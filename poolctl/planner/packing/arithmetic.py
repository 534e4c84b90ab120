"""Floating-point sums and curves that give the same bits on every processor.

A search turns a difference in the last bit into another fleet. Adding, multiplying, dividing and square roots are
rounded alike everywhere, and numpy's `sum` adds in a fixed order. But `@` and `einsum` on floats, `exp`, `log` and
`pow` run code that is chosen for the processor. So the packers use `@` on integers only, and otherwise these functions.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LN_2 = 0.6931471805599453
_SQUARINGS = 6


def dot(left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.float64]:
    """The sum of products over the last axis."""
    total: NDArray[np.float64] = (left * right).sum(axis=-1)
    return total


def rough_log(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Within 0.01: exact at powers of two, and a parabola between them."""
    fraction, exponent = np.frexp(values)
    above = 2 * fraction - 1
    logarithm: NDArray[np.float64] = (exponent - 1 + above * (4 - above) / 3) * _LN_2
    return logarithm


def rough_exp(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """(1 + x/64) to the power of 64. It is within 1% between -1 and 1, and rises from -64 on."""
    power: NDArray[np.float64] = 1 + values / 2**_SQUARINGS
    for _ in range(_SQUARINGS):
        power *= power
    return power
