"""What a boundary means along one axis.

The Laplacian is a sum of 1-D second differences. Each boundary is a way to continue an axis
periodically, so its eigenvectors are waves of that period, and one formula gives all eigenvalues.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from keras import ops

from keras_fbr.backend import Tensor


@dataclass(frozen=True)
class Axis(ABC):
    """An axis of `size` pixels. Formulas run in NumPy, or in tensors if `size` is a tensor."""

    size: Tensor
    spacing: float = field(default=1.0, kw_only=True)

    @property
    def known(self) -> bool:
        return isinstance(self.size, int)

    @property
    def xp(self) -> Any:
        return np if self.known else ops

    @property
    @abstractmethod
    def period(self) -> Tensor:
        """Length after which the continued axis repeats."""

    @abstractmethod
    def phase(self, angle: Tensor, position: Tensor) -> Tensor:
        """The eigenvector that turns by `angle` a pixel is the cosine of this, up to its norm."""

    @property
    def modes(self) -> Tensor:
        """Frequencies of the eigenvectors, in cycles a period.

        Low ones have by far the largest terms, so they come last: a sum then rounds much less.
        """
        return self.xp.flip(self.count(self.size))

    def count(self, stop: Tensor) -> Tensor:
        return self.xp.arange(stop, dtype="float64")

    def as_float(self, length: Tensor) -> Tensor:
        return float(length) if self.known else ops.array(length, dtype="float64")

    def angles(self, modes: Tensor) -> Tensor:
        return modes * (2 * math.pi) / self.as_float(self.period)

    def roots(self, modes: Tensor) -> Tensor:
        """The forward difference of each row of `basis` is this times its row of `slopes`."""
        return 2 / self.spacing * self.xp.sin(self.angles(modes) / 2)

    def eigenvalues(self, modes: Tensor) -> Tensor:
        """Eigenvalues of the stencil (-1, 2, -1) / spacing²."""
        # Whole periods are dropped first, so that the constant mode gives exactly 0.
        return self.roots(modes % self.as_float(self.period)) ** 2

    def basis(self, outside: Sequence[int] = ()) -> Tensor:
        """Orthonormal eigenvectors in rows, at the pixels and at offsets `outside` their end."""
        waves, norms = self._waves()
        waves = waves / norms
        if not outside:
            return waves[:, : self.size]
        extra = [waves[:, self.size :][:, offset : offset + 1] for offset in outside]
        return self.xp.concatenate([waves[:, : self.size], *extra], axis=1)

    def slopes(self) -> Tensor:
        """The waves on which a field's component along this axis rides, at the pixels."""
        phases = self.phase(self.angles(self.modes)[:, None], self.count(self.size) + 0.5)
        return -self.xp.sin(phases) / self._waves()[1]

    def _waves(self) -> tuple[Tensor, Tensor]:
        waves = self.xp.cos(
            self.phase(self.angles(self.modes)[:, None], self.count(self.grid_size))
        )
        return waves, self.xp.sqrt(self.xp.sum(waves * waves, axis=1, keepdims=True))

    @property
    def grid_size(self) -> Tensor:
        """Number of unknowns, which is also the number of modes."""
        return self.size


@dataclass(frozen=True)
class Padded(Axis):
    """The paper's boundary: zeros, then wrap around. The basis is Hartley's.

    On a ring, `padding` zeros at both ends are the same as twice as many after the last pixel. With
    no padding, the axis is periodic.
    """

    padding: int

    @property
    def period(self) -> Tensor:
        return self.size + 2 * self.padding

    @property
    def grid_size(self) -> Tensor:
        return self.period

    @property
    def modes(self) -> Tensor:
        steps = self.xp.flip(self.count(self.period))
        return self.xp.where(steps % 2 == 0, steps / 2, -(steps + 1) / 2)  # ..., -2, 1, -1, 0

    def phase(self, angle: Tensor, position: Tensor) -> Tensor:
        return angle * position - math.pi / 4


class Neumann(Axis):
    """No flux across the edge: the axis is mirrored. The basis is the DCT-II's."""

    @property
    def period(self) -> Tensor:
        return 2 * self.size

    def phase(self, angle: Tensor, position: Tensor) -> Tensor:
        return angle * (position + 0.5)


class Dirichlet(Axis):
    """Zero just outside the edge: the axis is mirrored and negated. The basis is the DST-I's."""

    @property
    def period(self) -> Tensor:
        return 2 * self.size + 2

    @property
    def modes(self) -> Tensor:
        return super().modes + 1

    def phase(self, angle: Tensor, position: Tensor) -> Tensor:
        return angle * (position + 1) - math.pi / 2


def make_axis(size: Tensor, boundary: str, padding: int, spacing: float = 1.0) -> Axis:
    if boundary in ("padded", "periodic"):
        return Padded(size, padding, spacing=spacing)
    return (Neumann if boundary == "neumann" else Dirichlet)(size, spacing=spacing)
