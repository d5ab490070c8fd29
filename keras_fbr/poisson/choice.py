"""What `method="auto"` chooses."""

import math
from collections.abc import Sequence

from keras_fbr.poisson.axes import Axis

# Up to here, models export to runtimes that have no FFT.
PORTABLE_SIDE = 256
# The matrices grow with the square of a side, so "auto" stops well short of the limit.
AUTO_MATRIX_SIDE = 1280
MAX_MATRIX_SIDE = 4096

# Nanoseconds a point and axis, fitted to times on a CPU. Only their ratios matter.
MATRIX_COST = 2.2
PRODUCT_COST = 0.0135  # For each point of the axis.
FFT_COST = 2.0
FACTOR_COST = 0.028  # For each unit of the largest prime factor of the transform's length...
BLUESTEIN_COST = 2.5  # ...until the FFT changes to Bluestein's algorithm.


def choose_method(axes: Sequence[Axis], channels: int, portable: bool) -> str:
    if not all(axis.known for axis in axes):
        return "fft"
    side = max(axis.size for axis in axes)
    if portable and side <= PORTABLE_SIDE:
        return "matrix"
    if side <= AUTO_MATRIX_SIDE and _matrix_cost(axes) < _fft_cost(axes, channels):
        return "matrix"
    return "fft"


def _matrix_cost(axes: Sequence[Axis]) -> float:
    points = math.prod(axis.size for axis in axes)
    return points * sum(MATRIX_COST + PRODUCT_COST * axis.size for axis in axes)


def _fft_cost(axes: Sequence[Axis], channels: int) -> float:
    *columns, row = periods = [axis.period for axis in axes]
    factors = map(_largest_prime_factor, [*columns, row * channels])
    costs = [FFT_COST + min(FACTOR_COST * factor, BLUESTEIN_COST) for factor in factors]
    return math.prod(periods) * sum(costs)


def _largest_prime_factor(number: int) -> int:
    factor = 2
    while factor * factor <= number:
        if number % factor:
            factor += 1
        else:
            number //= factor
    return number
