"""What `method="auto"` chooses."""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from keras_fbr import backend
from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import Axis, Dirichlet, Neumann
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


class Costs(NamedTuple):
    """The time for each point and axis on one kind of device. Only ratios matter."""

    matrix: float
    # A product costs this much more for each point of the axis.
    product: float
    fft: float
    # Turning a ring's spectrum into cosines.
    cosines: float
    # An FFT costs this much more for each unit of the largest prime factor of its length...
    factor: float
    # ...until it changes to Bluestein's algorithm.
    bluestein: float


# Fitted to TensorFlow on two cores.
CPU = Costs(matrix=1.6, product=0.02, fft=2.3, cosines=0.9, factor=0.035, bluestein=3.5)
# An estimate, which puts the change of method between 56 and 128 pixels a side.
GPU = Costs(matrix=1.0, product=0.018, fft=2.0, cosines=0.9, factor=0.02, bluestein=3.5)
# The largest prime factor that is assumed of a length that is not known yet.
USUAL_FACTOR = 17


def takes_matrix(axes: Sequence[Axis], context: Context) -> Tensor:
    """Return a bool, or a tensor of one if a size is unknown until run time."""
    known = all(axis.known for axis in axes)
    # XLA's FFT for the CPU must run in pieces, which is slower than products up to that side too.
    prefers_matrix = context.exportable or context.xla_on_cpu
    if known and prefers_matrix and max(axis.size for axis in axes) <= PORTABLE_SIDE:
        return True
    if not known and backend.JAX:
        return True  # JAX cannot export an FFT of unknown length.
    costs = CPU if context.on_cpu else GPU
    sizes = [axis.as_float(axis.size) for axis in axes]
    matrix = math.prod(sizes) * sum(costs.matrix + costs.product * size for size in sizes)
    points = math.prod(axis.as_float(axis.grid_size) for axis in axes)
    fft = points * sum(_fft_cost(axis, costs) for axis in axes)
    return reduce(operator.and_, [size <= AUTO_MATRIX_SIDE for size in sizes], matrix < fft)


def _fft_cost(axis: Axis, costs: Costs) -> float:
    length = axis.size if isinstance(axis, Neumann) else axis.period
    factor = _largest_prime_factor(length) if axis.known else USUAL_FACTOR
    cost = costs.fft + min(costs.factor * factor, costs.bluestein)
    if isinstance(axis, Dirichlet):
        return 2 * cost
    return cost + costs.cosines if isinstance(axis, Neumann) else cost


def _largest_prime_factor(number: int) -> int:
    factor = 2
    while factor * factor <= number:
        if number % factor:
            factor += 1
        else:
            number //= factor
    return number
