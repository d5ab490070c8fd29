"""A solve is a list of steps. Those that only move or combine neighbours run as one pass."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from keras_fbr import backend
from keras_fbr.backend import Tensor, TensorFunction


@dataclass(frozen=True)
class Alone:
    """A transform or a product, which ends one pass over memory and begins the next."""

    function: TensorFunction

    def __call__(self, x: Tensor) -> Tensor:
        return self.function(x)


def run(steps: Sequence[TensorFunction], x: Tensor, fuses: bool = False) -> Tensor:
    if not fuses:
        for step in steps:
            x = step(x)
        return x
    for is_alone, group in itertools.groupby(steps, lambda step: isinstance(step, Alone)):
        together = partial(run, list(group))
        x = together(x) if is_alone else backend.fuse(together, x)
    return x
