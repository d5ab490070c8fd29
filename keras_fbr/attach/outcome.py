"""What `regularize` did, and its summary."""

import dataclasses
import textwrap
from collections.abc import Iterator

import keras

from keras_fbr.arguments import listing
from keras_fbr.kernels import Kernel
from keras_fbr.regularizers import FBR, Combined, Orthogonality
from keras_fbr.regularizers.combined import terms

SCREEN_WIDTH = 80


@dataclasses.dataclass(repr=False)
class Outcome:
    """What `regularize` did. It prints as a summary.

    Attributes:
        taken: The name of each kernel that has the penalty, with a description of it.
        skipped: The name of each other convolution kernel, with the reason.
    """

    taken: dict[str, str]
    skipped: dict[str, str]
    _variables: list[keras.Variable]

    @property
    def penalty(self) -> float:
        """What the regularizers of the kernels taken add to the loss now."""
        penalties = [Combined(v.regularizer)(v) for v in self._variables if v.trainable]
        return sum(float(keras.ops.convert_to_numpy(penalty)) for penalty in penalties)

    def __repr__(self) -> str:
        counts = f"{len(self.taken)} of {len(self.taken | self.skipped)}"
        lines = [f"Regularized {counts} kernels. Their penalty is now {self.penalty:.2g} in all."]
        lines += [*_groups(self.taken, "{}:"), *_groups(self.skipped, "Skipped ({}):")]
        return "\n".join(lines)


def describe(kernel: Kernel, initialized: bool) -> str:
    notes = [" + ".join(map(_describe_term, terms(kernel.variable.regularizer)))]
    if initialized:
        notes.append("started from the bank")
    if not kernel.variable.trainable:
        notes.append("frozen: values kept, counts once unfrozen")
    return ", ".join(notes)


def _describe_term(term: object) -> str:
    if isinstance(term, FBR | Orthogonality):
        return repr(term)
    strengths = [f"{name}={value:g}" for name in ("l1", "l2") if (value := getattr(term, name, 0))]
    return getattr(term, "__name__", f"{type(term).__name__}({', '.join(strengths)})")


def _groups(notes: dict[str, str], title: str) -> Iterator[str]:
    for note in dict.fromkeys(notes.values()):
        names = listing(name for name in notes if notes[name] == note)
        yield textwrap.fill(title.format(note), SCREEN_WIDTH)
        yield textwrap.fill(names, SCREEN_WIDTH, initial_indent="  ", subsequent_indent="  ")
