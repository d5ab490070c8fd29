"""What `method="auto"` chooses."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

from keras_fbr import backend
from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import Axis
from keras_fbr.poisson.context import Context

# Up to here, a TensorFlow graph outside training holds a form for runtimes that have no FFT.
FORMS_SIDE = 1024
# A graph with only one form takes the matrices up to here, so that it exports too.
PORTABLE_SIDE = 256
# Up to these sides a potential keeps its gradient: to 1e-4 in float32, and to 1% in a file whose
# constants are rounded to float16.
POTENTIAL_SIDE, PORTABLE_POTENTIAL_SIDE = 384, 48
# Up to here, one pass of the FFT keeps a Neumann projection to 1e-4 in float32.
ONE_PASS_SIDE = 768
# The matrices grow with the square of a side, so "auto" stops well short of the limit.
AUTO_MATRIX_SIDE = 1280
MAX_MATRIX_SIDE = 4096

# Nanoseconds a point and axis, fitted to times on a CPU. Only their ratios matter.
MATRIX_COST = 2.2
PRODUCT_COST = 0.0135  # For each point of the axis.
FFT_COST = 2.0
FACTOR_COST = 0.028  # For each unit of the largest prime factor of the transform's length...
BLUESTEIN_COST = 2.5  # ...until the FFT changes to Bluestein's algorithm.
USUAL_FACTOR_COST = 0.5  # For a length that is not known yet.


def takes_matrix(axes: Sequence[Axis], channels: int, context: Context) -> Tensor:
    """Return a bool, or a tensor of one if a size is unknown until run time."""
    known = all(axis.known for axis in axes)
    portable = context.exportable or context.xla_on_cpu
    if known and portable and max(axis.size for axis in axes) <= PORTABLE_SIDE:
        return True
    if not known and backend.JAX:
        return True  # JAX cannot export an FFT of unknown length.
    sizes = [axis.as_float(axis.size) for axis in axes]
    matrix = math.prod(sizes) * sum(MATRIX_COST + PRODUCT_COST * size for size in sizes)
    factor_costs = _factor_costs(axes, channels) if known else [USUAL_FACTOR_COST] * len(axes)
    points = math.prod(axis.as_float(axis.period) for axis in axes)
    fft = points * sum(FFT_COST + cost for cost in factor_costs)
    return reduce(operator.and_, [size <= AUTO_MATRIX_SIDE for size in sizes], matrix < fft)


def _factor_costs(axes: Sequence[Axis], channels: int) -> list[float]:
    *columns, row = (axis.period for axis in axes)
    factors = map(_largest_prime_factor, [*columns, row * channels])
    return [min(FACTOR_COST * factor, BLUESTEIN_COST) for factor in factors]


def _largest_prime_factor(number: int) -> int:
    factor = 2
    while factor * factor <= number:
        if number % factor:
            factor += 1
        else:
            number //= factor
    return number
