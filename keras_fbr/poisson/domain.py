"""The rectangle that a map stands for: its boundaries and the spacing of its pixels."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from keras_fbr.arguments import check_choice, check_integer
from keras_fbr.backend import Tensor
from keras_fbr.poisson.axes import Axis, make_axis
from keras_fbr.poisson.grid import Grid

Boundary = str | Sequence[str]
Spacing = float | Sequence[float]

MAX_PADDING = 256
AXIS_BOUNDARIES = ("periodic", "neumann", "dirichlet")


class Domain:
    """`boundary` and `spacing` are each one value for all axes, or a tuple in the array's order."""

    def __init__(self, boundary: Boundary, padding: int, spacing: Spacing) -> None:
        check_integer("padding", padding, minimum=0)
        if padding > MAX_PADDING:
            raise ValueError(
                f"`padding` must be at most {MAX_PADDING}. Received: padding={padding}"
            )
        if not isinstance(boundary, list | tuple):
            check_choice("boundary", boundary, ("padded", *AXIS_BOUNDARIES))
        elif not all(name in AXIS_BOUNDARIES for name in boundary):
            raise ValueError(
                f"A `boundary` for each axis must be made of {AXIS_BOUNDARIES}; 'padded' is for "
                f"the whole map. Received: boundary={boundary!r}"
            )
        steps = _listed(spacing)
        if not all(isinstance(step, Real) and 0 < float(step) < math.inf for step in steps):
            raise ValueError(
                "`spacing` must be a finite number above zero, or a tuple of one for each axis. "
                f"Received: spacing={spacing!r}"
            )
        self.boundary = boundary if isinstance(boundary, str) else tuple(boundary)
        self.padding = int(padding)
        self.spacing = float(spacing) if isinstance(spacing, Real) else tuple(map(float, steps))

    def __hash__(self) -> int:
        return hash((self.boundary, self.padding, self.spacing))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Domain) and vars(self) == vars(other)

    @property
    def zeros(self) -> int:
        """The padding in effect."""
        return self.padding if self.boundary == "padded" else 0

    def has(self, boundary: str) -> bool:
        return boundary in _listed(self.boundary)

    def axes(self, size: Sequence[Tensor]) -> list[Axis]:
        parts = zip(size, *self._per_axis(len(size)), strict=True)
        return [make_axis(n, boundary, self.zeros, spacing) for n, boundary, spacing in parts]

    def grid(self, rank: int, margin: int, corner: int | None = None) -> Grid:
        boundaries, spacing = self._per_axis(rank)
        return Grid(spacing, tuple(x in ("padded", "periodic") for x in boundaries), margin, corner)

    def _per_axis(self, rank: int) -> list[tuple[Any, ...]]:
        settings = {"boundary": self.boundary, "spacing": self.spacing}
        for name, value in settings.items():
            if isinstance(value, tuple) and len(value) != rank:
                raise ValueError(
                    f"`{name}` must have one entry for each of the input's {rank} spatial axes. "
                    f"Received: {name}={value}"
                )
        return [x if isinstance(x, tuple) else (x,) * rank for x in settings.values()]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value]
