"""The rivals in a comparison."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import keras
from keras.regularizers import L1, L2, Regularizer

from keras_fbr.arguments import check_choice
from keras_fbr.attach import regularize
from keras_fbr.prior import with_prior
from keras_fbr.regularizers import FBR, Combined, Orthogonality

PULL_PER_DECAY = 3


class NewModel(Protocol):
    """Makes the user's model with a run's starting weights."""

    @property
    def images(self) -> Any:
        """The training images in 0..1, for `with_prior`."""

    def __call__(self, **options: Any) -> keras.Model: ...


@dataclass(frozen=True)
class Arm:
    """One way to build the model, with at most one strength to tune.

    Args:
        name: Lower-case letters, digits and `_+.-`, starting with a letter.
        build: Takes `(new_model, strength)` and returns the model to train. `new_model()` gives
            the user's model with the run's starting weights, and passes keywords on to their
            function. `new_model.images` is the training images, for `with_prior`.
        strength: Where the search for a strength starts. `None` if there is nothing to tune.
        code: The line to print if the arm wins. `{strength}` stands for the tuned strength.
        callbacks: Returns new Keras callbacks for a run, such as a `StrengthScheduler`.

    Example:

    ```python
    def with_dct(new_model, strength):
        return new_model(regularizer=FBR(strength, bank="dct"))

    compare("photos", "baseline_cnn", arms=["l2", Arm("dct", with_dct, strength=1e-3)])
    ```
    """

    name: str
    build: Callable[[NewModel, Any], keras.Model]
    strength: float | None = None
    code: str = ""
    callbacks: Callable[[], list[keras.callbacks.Callback]] = list

    def __post_init__(self) -> None:
        # It names a folder, on file systems that may ignore case.
        if not re.fullmatch(r"[a-z][a-z0-9_+.-]*", self.name):
            raise ValueError(
                "`name` must be lower-case letters, digits and _+.-, starting with a letter. "
                f"Received: name={self.name!r}"
            )
        if self.strength is not None and not 0 < self.strength < math.inf:
            raise ValueError(
                f"`strength` must be positive or None. Received: strength={self.strength}"
            )


def _penalized(
    name: str,
    penalty: Callable[[float], Regularizer | None],
    start: float | None,
    spelling: str,
    *,
    initialize: bool = False,
    gid: bool = False,
) -> Arm:
    """Return an arm that puts a penalty on every spatial convolution."""

    def build(new_model: NewModel, strength: float) -> keras.Model:
        model = new_model(gid=True) if gid else new_model()
        # Runs are restored through `build`, so a penalty that saving would lose is no loss here.
        regularize(model, penalty(strength), None, initialize, allow_unsaved=True, verbose=False)
        if not gid and not model.losses:
            raise ValueError(
                f"The arm '{name}' would change nothing, since every convolution larger than 1×1 "
                "is frozen. Unfreeze some."
            )
        return model

    arguments = ", ".join(filter(None, ["model", spelling, "initialize=True" * initialize]))
    code = f"keras_fbr.regularize({arguments}{{unsaved}})"
    return Arm(name, build, start, "model = {model}(input_shape, classes, gid=True); " * gid + code)


_L2 = (L2, 1e-2, "keras.regularizers.L2({strength})")
STANDARD_ARMS = {
    arm.name: arm
    for arm in [
        Arm("none", lambda new_model, _: new_model()),
        Arm(
            "prior",
            lambda new_model, _: with_prior(new_model(), new_model.images, verbose=False),
            code="model = keras_fbr.with_prior(model, images)",
        ),
        _penalized("l1", L1, 1e-3, "keras.regularizers.L1({strength})"),
        _penalized("l2", *_L2),
        _penalized("orthogonality", Orthogonality, 1e-2, "keras_fbr.Orthogonality({strength})"),
        _penalized(
            "fbr",
            lambda strength: FBR(strength, orthogonality=1e-2),
            1e-3,
            "keras_fbr.FBR({strength}, orthogonality=0.01)",
        ),
        _penalized("l2+init", *_L2, initialize=True),
        _penalized(
            "recommended",
            lambda strength: Combined(
                FBR(PULL_PER_DECAY * strength, bank="gaussian", match="scaled"), L2(strength)
            ),
            1e-2,
            f"keras_fbr.Combined(keras_fbr.FBR({PULL_PER_DECAY} * {{strength}}, "
            'bank="gaussian", match="scaled"), keras.regularizers.L2({strength}))',
            initialize=True,
        ),
        _penalized("gid", *_L2, gid=True),
        _penalized("default", lambda _: None, None, ""),
        _penalized("default+init", lambda _: None, None, "", initialize=True),
    ]
}


def default_arms(new_model: NewModel, gid: bool) -> tuple[list[str], str | None]:
    """Return the few arms that a user chooses between, and the reason if `prior` is not one."""
    try:
        STANDARD_ARMS["prior"].build(new_model, None)
        ours, note = "prior", None
    except ValueError as error:
        ours, note = "default", f"The arm 'default' runs in place of 'prior'. {error}"
    return ["none", "l2", ours] + ["gid"] * gid, note


def choose_arms(arms: Sequence[str | Arm], gid: bool) -> dict[str, Arm]:
    """Return the arms by name. `gid` says whether the model has a place for GID."""
    if isinstance(arms, str) or not arms:
        raise ValueError(f"`arms` must be a list of one or more arms. Received: arms={arms!r}")
    if "gid" in arms and not gid:
        raise ValueError(
            "The arm 'gid' needs a model with a place for GID: small_cnn, inception, or a "
            "function of yours that takes `gid`."
        )
    chosen: dict[str, Arm] = {}
    for arm in arms:
        if not isinstance(arm, Arm):
            check_choice("arms", arm, STANDARD_ARMS)
            arm = STANDARD_ARMS[arm]
        if arm.name in chosen:
            raise ValueError(f"`arms` must name each arm once. Received: {arm.name!r} twice")
        chosen[arm.name] = arm
    return chosen
