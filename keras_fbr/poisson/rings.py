"""How each boundary becomes a ring that an FFT can take, with as few points as it allows."""

from collections.abc import Sequence

from keras import ops

from keras_fbr import arrays, backend
from keras_fbr.arrays import xp
from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import Axis, Dirichlet, Neumann, Padded


class Ring:
    """A padded or periodic axis, which is a ring already. `place` is its index in a map's shape."""

    def __init__(self, axis: Axis, place: int) -> None:
        self.axis, self.place = axis, place
        self.length = axis.period

    def enter(self, x: Tensor) -> Tensor:
        return x

    def leave(self, x: Tensor) -> Tensor:
        return x

    def _pad(self, x: Tensor, before: int, after: int) -> Tensor:
        places = range(1, len(x.shape))
        return arrays.pad(x, [(before, after) if p == self.place else (0, 0) for p in places])

    def _slice(self, x: Tensor, start: int, stop: Tensor) -> Tensor:
        return x[(*[slice(None)] * self.place, slice(start, stop))]


class Folded(Ring):
    """A Neumann axis: out along its even pixels, and back along the odd ones (Makhoul, 1980).

    Each frequency of the ring and its opposite then hold two terms of the cosine transform.
    """

    def __init__(self, axis: Axis, place: int) -> None:
        super().__init__(axis, place)
        self.length = n = axis.size
        j, where = axis.xp.arange(n, dtype="int32"), axis.xp.where
        indices = {
            "enter": where(2 * j < n, 2 * j, 2 * n - 1 - 2 * j),
            "leave": where(j % 2 == 0, j // 2, n - 1 - j // 2),
            "opposite": -j % n,
        }
        self.indices = backend.kept(lambda name: ops.convert_to_tensor(indices[name], "int32"))

    def enter(self, x: Tensor) -> Tensor:
        return arrays.take(x, self.indices("enter"), self.place)

    def leave(self, x: Tensor) -> Tensor:
        return arrays.take(x, self.indices("leave"), self.place)


class Mirrored(Ring):
    """A Dirichlet axis, followed by its negated mirror image."""

    def enter(self, x: Tensor) -> Tensor:
        return xp.concat([x, self._pad(-ops.flip(x, self.place), 1, 1)], self.place)

    def leave(self, x: Tensor) -> Tensor:
        return self._slice(x, 0, self.axis.size)


class Pinned(Ring):
    """A Dirichlet axis, closed by one more point, where a source holds the potential at zero.

    That source depends on the other axes' modes. It would be unbounded for a constant one, and
    two such sources would depend on each other, so this ring needs a mirrored one beside it.
    """

    def __init__(self, axis: Axis, place: int) -> None:
        super().__init__(Padded(axis.size + 1, 0, spacing=axis.spacing), place)

    def enter(self, x: Tensor) -> Tensor:
        return self._pad(x, 1, 0)

    def leave(self, x: Tensor) -> Tensor:
        return self._slice(x, 1, None)


def make_rings(axes: Sequence[Axis]) -> list[Ring]:
    """Return the rings in the order of the transform's axes: the folded ones come first."""
    kinds = [{Neumann: Folded, Dirichlet: Mirrored}.get(type(axis), Ring) for axis in axes]
    if kinds.count(Mirrored) > 1:
        kinds[kinds.index(Mirrored)] = Pinned
    rings = [
        kind(axis, place) for place, (kind, axis) in enumerate(zip(kinds, axes, strict=True), 1)
    ]
    return sorted(rings, key=lambda ring: not isinstance(ring, Folded))
