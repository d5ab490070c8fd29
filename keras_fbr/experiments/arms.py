"""The rivals in a comparison."""

import contextlib
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import keras

import keras_fbr
from keras_fbr.arguments import check_choice, check_positive
from keras_fbr.attach.selection import lost_on_saving
from keras_fbr.kernels import find_kernels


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
        if self.strength is not None:
            check_positive("strength", self.strength)


def _arm_from_code(name: str, code: str, strength: float | None = None, gid: bool = False) -> Arm:
    """Return an arm that runs the very line that it prints."""

    def build(new_model: NewModel, strength: float | None) -> keras.Model:
        model = new_model(gid=True) if gid else new_model()
        names = {"keras": keras, "keras_fbr": keras_fbr, "model": model, "images": new_model.images}
        with contextlib.redirect_stdout(io.StringIO()):
            exec(fill_in(code, strength, model), names)
        if not gid and not names["model"].losses:
            raise ValueError(
                f"The arm '{name}' would change nothing, since every convolution larger than 1×1 "
                "is frozen. Unfreeze some."
            )
        return names["model"]

    return Arm(name, build, strength, code)


def fill_in(code: str, strength: float | None, model: keras.Model) -> str:
    """Fill in the strength, and `allow_unsaved` for a model that `regularize` would refuse."""
    unsaved = any(kernel.is_spatial and lost_on_saving(kernel) for kernel in find_kernels(model))
    code = code.replace("{strength}", f"{strength or 0:g}")
    return code.replace("{unsaved}", ", allow_unsaved=True" if unsaved else "")


def _regularize(*arguments: str) -> str:
    return f"keras_fbr.regularize({', '.join(['model', *arguments])}{{unsaved}})"


_L2, _INITIALIZE = "keras.regularizers.L2({strength})", "initialize=True"
_GAUSSIAN_FBR = 'keras_fbr.FBR(3 * {strength}, bank="gaussian", match="scaled")'
STANDARD_ARMS = {
    arm.name: arm
    for arm in [
        Arm("none", lambda new_model, _: new_model()),
        _arm_from_code("prior", "model = keras_fbr.with_prior(model, images)"),
        _arm_from_code("l1", _regularize("keras.regularizers.L1({strength})"), 1e-3),
        _arm_from_code("l2", _regularize(_L2), 1e-2),
        _arm_from_code("orthogonality", _regularize("keras_fbr.Orthogonality({strength})"), 1e-2),
        _arm_from_code("fbr", _regularize("keras_fbr.FBR({strength}, orthogonality=0.01)"), 1e-3),
        _arm_from_code("l2+init", _regularize(_L2, _INITIALIZE), 1e-2),
        _arm_from_code(
            "recommended",
            _regularize(f"keras_fbr.Combined({_GAUSSIAN_FBR}, {_L2})", _INITIALIZE),
            1e-2,
        ),
        _arm_from_code("gid", _regularize(_L2), 1e-2, gid=True),
        _arm_from_code("default", _regularize()),
        _arm_from_code("default+init", _regularize(_INITIALIZE)),
    ]
}


def default_arms(new_model: NewModel, gid: bool) -> tuple[list[str], str | None]:
    """Return the few arms that a user chooses between, and the reason if `prior` is not one."""
    try:
        STANDARD_ARMS["prior"].build(new_model, None)
        ours, note = "prior", None
    except ValueError as error:
        ours, note = "default", f"The arm 'default' runs in place of 'prior'. {error}"
    return ["none", "l2", ours, *(["gid"] if gid else [])], note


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
