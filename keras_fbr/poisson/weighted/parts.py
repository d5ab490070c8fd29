"""The connected parts. The constant of each has a closed form, which iteration finds poorly."""

import math
from functools import reduce

from keras import ops

from keras_fbr import backend
from keras_fbr.arrays import shape, xp
from keras_fbr.backend import Tensor
from keras_fbr.poisson.weighted.arrays import gather, scatter, total, window
from keras_fbr.poisson.weighted.stencil import around, both_ways


class Parts:
    """`whole` marks the systems that are known to be one part, which need no search."""

    def __init__(self, weights: list[Tensor], confidence: Tensor, whole: Tensor) -> None:
        self.shape = shape(confidence)
        pixels = xp.reshape(ops.arange(math.prod(self.shape), dtype="int32"), self.shape)
        corners = window(pixels, *[slice(1)] * len(weights))
        self.all_whole = ops.all(whole)
        self.labels = _label(weights, xp.where(whole, corners, pixels), ~self.all_whole)
        self.anchoring = self._totals(confidence)
        self.is_loose = self.anchoring == 0
        self.sizes = self._totals(xp.ones_like(confidence))
        self.first_pixels = self.is_loose & (xp.reshape(self.labels, self.shape) == pixels)

    def centre(self, x: Tensor) -> Tensor:
        """Subtract from each loose part, which no value anchors, its mean."""
        return xp.where(self.is_loose, x - self._totals(x) / self.sizes, x)

    def level(self, u: Tensor, pull: Tensor) -> Tensor:
        """Shift each part until the `pull` on `u` sums to zero, or a loose one until `u` does."""
        excess = self._totals(xp.where(self.is_loose, -u, pull))
        return u + excess / xp.where(self.is_loose, self.sizes, self.anchoring)

    def _totals(self, x: Tensor) -> Tensor:
        def by_label() -> Tensor:
            flat = xp.reshape(x, (-1,))
            sums = scatter("add", xp.zeros_like(flat), self.labels, flat)
            return xp.reshape(gather(sums, self.labels), self.shape)

        return ops.cond(self.all_whole, lambda: xp.broadcast_to(total(x), self.shape), by_label)


def _label(weights: list[Tensor], start: Tensor, is_needed: Tensor) -> Tensor:
    """Give each pixel the least index in its part, as a flat vector.

    A label points at a pixel. Each round hooks that pixel to the least label beside its followers
    and then skips along the pointers, so even a long winding part takes few rounds.
    """
    is_linked = [link > 0 for link in both_ways(weights)]

    def improve(labels: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        own, neighbours = around(xp.reshape(labels, shape(start)))
        offers = [xp.where(*pair, own) for pair in zip(is_linked, neighbours, strict=True)]
        least = xp.reshape(reduce(xp.minimum, offers, own), (-1,))
        hooked = scatter("min", least, labels, least)
        return gather(hooked, gather(hooked, hooked)), ops.any(least != labels)

    state = xp.reshape(start, (-1,)), is_needed
    return backend.while_loop(lambda _, changed: changed, improve, state)[0]
