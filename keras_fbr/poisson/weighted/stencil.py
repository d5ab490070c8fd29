"""The matrix of the normal equations, Gᵀ W G + C, where G takes forward differences."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from keras_fbr.arrays import along, pad, shape, xp
from keras_fbr.backend import Tensor, barrier


def add(terms: Iterable[Tensor]) -> Tensor:
    return reduce(lambda a, b: a + b, terms)


def following(x: Tensor, axis: int) -> Tensor:
    """Each pixel's next neighbour, and 0 past the end."""
    return pad(x[along(axis, 1, None)], [(0, int(a == axis)) for a in range(1, len(x.shape))])


def preceding(x: Tensor, axis: int) -> Tensor:
    return pad(x[along(axis, None, -1)], [(int(a == axis), 0) for a in range(1, len(x.shape))])


def around(x: Tensor) -> tuple[Tensor, list[Tensor]]:
    """`x`, and its following and then its preceding neighbours along each axis.

    All are runs of one flat, padded array, which are quick to slice. So past the edge of the map
    stands some other pixel, which a weight of 0 must cancel.
    """
    systems, *size = full_shape = shape(x)
    strides = [math.prod(size[axis:]) for axis in range(1, len(size) + 1)]
    margin, pixels = strides[0], math.prod(size)
    padded = pad(xp.reshape(x, (systems, pixels)), [(margin, margin)])
    starts = [margin, *(margin + sign * stride for sign in (1, -1) for stride in strides)]
    x, *neighbours = (xp.reshape(padded[:, start : start + pixels], full_shape) for start in starts)
    return x, neighbours


def both_ways(weights: list[Tensor]) -> list[Tensor]:
    """The weight that joins each pixel to each neighbour of `around`."""
    return [*weights, *(preceding(w, axis) for axis, w in enumerate(weights, start=1))]


def differences(x: Tensor) -> list[Tensor]:
    """G, except for the last entry along each axis, whose weight must be 0."""
    return [following(x, axis) - x for axis in range(1, len(x.shape))]


def inflow(weights: list[Tensor], field: list[Tensor]) -> Tensor:
    """Gᵀ W: minus the divergence of the weighted field."""
    fluxes = [weight * component for weight, component in zip(weights, field, strict=True)]
    return add(preceding(flux, axis) - flux for axis, flux in enumerate(fluxes, start=1))


class Stencil(NamedTuple):
    links: list[Tensor]
    confidence: Tensor
    diagonal: Tensor
    # How far a pixel follows its neighbours rather than its value, from 0 to 1.
    freedom: Tensor

    @classmethod
    def of(cls, weights: list[Tensor], confidence: Tensor) -> Stencil:
        """`weights[a]` joins each pixel to the next along axis `a + 1`."""
        links = both_ways(weights)
        coupling = add(links)
        diagonal = coupling + confidence
        diagonal = xp.where(diagonal == 0, xp.ones_like(diagonal), diagonal)
        return cls(links, confidence, diagonal, coupling / diagonal)

    def times(self, x: Tensor) -> Tensor:
        x, neighbours = around(x)
        return barrier(self.diagonal * x - self._pull(neighbours))

    def relax(self, x: Tensor, source: Tensor, step: float) -> Tensor:
        """One Jacobi step toward the solution for `source`."""
        x, neighbours = around(x)
        return barrier((1 - step) * x + step * (source + self._pull(neighbours)) / self.diagonal)

    def _pull(self, neighbours: list[Tensor]) -> Tensor:
        return add(link * x for link, x in zip(self.links, neighbours, strict=True))
