from typing import Any

import keras

from keras_fbr.arguments import listing
from keras_fbr.attach.defaults import default_penalty
from keras_fbr.attach.outcome import Outcome, describe
from keras_fbr.attach.selection import Layers, choose, lost_on_saving
from keras_fbr.banks.lookup import PAPERS_BANK
from keras_fbr.freshness import is_fresh
from keras_fbr.initializer import BankInitializer
from keras_fbr.kernels import Kernel, find_kernels, foreign_kernels, spatial_kernels
from keras_fbr.regularizers import FBR, Combined, Orthogonality
from keras_fbr.regularizers.combined import terms
from keras_fbr.tracing import retrace


def regularize(
    model: keras.Model,
    regularizer: keras.regularizers.Regularizer | str | None = None,
    layers: Layers = None,
    initialize: bool = False,
    *,
    overwrite: bool = False,
    allow_unsaved: bool = False,
    verbose: bool = True,
) -> Outcome:
    """Attach FBR to the spatial convolutions of a built model, in place.

    The penalty counts from the model's next `fit`, with no need to compile again, and it
    survives `.keras` saving and `clone_model`. A frozen layer counts once it is unfrozen.
    Regularizers that the layers had are kept. A second call replaces what the first attached to
    the same kernels. If the call raises, nothing has changed.

    Args:
        model: A built model. Nested models and wrapped layers are searched too.
        regularizer: Each kernel gets a copy, with `output_axis` set for its kind of layer.
            `None` is an FBR with `bank="auto"` and `match="relative"`, which adds less than 0.1 to
            the loss over the whole model. A kernel that has an FBR of your own does not get it.
        layers: `None` for all. Otherwise a name, a layer or a nested model, a list of those, or
            a function that takes a convolution layer and returns whether to take it.
        initialize: Whether to start the chosen kernels anew with `BankInitializer`. Frozen
            kernels keep their values, since they could not learn new ones.
        overwrite: Whether `initialize` may erase kernels that were trained or loaded.
        allow_unsaved: Whether to take convolutions that a custom layer or subclassed model
            makes for itself. They lose the penalty when the model is loaded or cloned.
        verbose: Whether to print the outcome.

    Returns:
        An `Outcome`, whose `taken` and `skipped` name every convolution kernel, and whose
        `penalty` is the total.

    Example:

    >>> model = keras.applications.MobileNetV2(weights=None)
    >>> len(keras_fbr.regularize(model, verbose=False).taken)
    18
    """
    given = None if regularizer is None else _checked_terms(regularizer)
    kernels, skipped = _select(model, layers, given)
    _refuse_lora(kernels)
    if not allow_unsaved:
        _refuse_unsaved(kernels)
    default = default_penalty(len(spatial_kernels(model)))
    penalties = {kernel: _with_added_terms(kernel, given, default) for kernel in kernels}
    started = [kernel for kernel in kernels if initialize and kernel.variable.trainable]
    if not overwrite:
        _refuse_to_erase(started)
    initializers = {kernel: _initializer(penalties[kernel]) for kernel in started}

    for kernel, initializer in initializers.items():
        kernel.variable.assign(initializer(kernel.variable.shape, kernel.variable.dtype))
        setattr(kernel.owner, kernel.slot.initializer, initializer)
    for kernel, penalty in penalties.items():
        # The variable's regularizer is the one that trains, and the layer's the one that is saved.
        kernel.variable.regularizer = penalty
        setattr(kernel.owner, kernel.slot.regularizer, penalty)
    retrace(model)

    taken = {kernel.name: describe(kernel, kernel in initializers) for kernel in kernels}
    outcome = Outcome(taken, skipped, [kernel.variable for kernel in kernels])
    if verbose:
        print(outcome)
    return outcome


def _checked_terms(regularizer: Any) -> list[Any]:
    try:
        given = terms(keras.regularizers.get(regularizer))
    except ValueError:
        given = []
    if not given or not all(isinstance(term, keras.regularizers.Regularizer) for term in given):
        raise ValueError(
            "`regularizer` must be None or a `keras.regularizers.Regularizer` such as `FBR(1e-4)`; "
            f"a plain function would not survive saving. Received: regularizer={regularizer!r}"
        )
    return given


def _select(
    model: keras.Model, layers: Layers, given: list[Any] | None
) -> tuple[list[Kernel], dict[str, str]]:
    """Return the kernels to take, and the reason for leaving each of the others."""
    kernels = find_kernels(model)
    chosen = choose(model, kernels, layers)
    taken, skipped = [], {}
    for kernel in kernels:
        unchosen = "not chosen by `layers`, and left as it was"
        reason = _reason_to_skip(kernel, given or []) if kernel in chosen else unchosen
        if reason is None:
            taken.append(kernel)
        elif chosen.get(kernel):
            raise ValueError(f"Leave '{kernel.name}' out of `layers`: {reason}.")
        else:
            skipped[kernel.name] = reason
    for name in foreign_kernels(model, kernels):
        skipped[name] = (
            "not in one of Keras's convolution layers; give it an `FBR` where it is made"
        )
    if not taken:
        raise ValueError(
            f"'{model.name}' has no convolution that fits. `regularize` needs one of Keras's "
            "convolution layers, larger than 1×1 and of a size that the bank has."
            + "".join(f"\n  {name}: {reason}" for name, reason in skipped.items())
        )
    return taken, skipped


def _reason_to_skip(kernel: Kernel, given: list[Any]) -> str | None:
    if kernel.coordinates:
        return "it learns under a prior; call `regularize` before `with_prior`"
    if not kernel.is_spatial:
        return "a 1×1 kernel has no spatial pattern"
    for term in given:
        if isinstance(term, FBR):
            try:
                term.bank.factors(kernel.size)
            except ValueError as error:
                return str(error).rstrip(".")
    return None


def _refuse_lora(kernels: list[Kernel]) -> None:
    if lora := [kernel.name for kernel in kernels if kernel.has_lora]:
        raise ValueError(
            f"LoRA is enabled on {listing(lora)}. It trains two factors, not the kernel, so a "
            "penalty on the kernel would do nothing. Leave these layers out with `layers`."
        )


def _refuse_unsaved(kernels: list[Kernel]) -> None:
    if lost := [f"\n  {k.name}: {reason}" for k in kernels if (reason := lost_on_saving(k))]:
        raise ValueError(
            "These convolutions would lose the penalty when the model is loaded or cloned. Give "
            "them an `FBR` where they are made, leave them out with `layers`, or pass "
            "`allow_unsaved=True` and call `regularize` again after loading." + "".join(lost)
        )


def _refuse_to_erase(kernels: list[Kernel]) -> None:
    if changed := [
        kernel.name
        for kernel in kernels
        if not is_fresh(kernel.variable, getattr(kernel.owner, kernel.slot.initializer))
    ]:
        raise ValueError(
            f"`initialize=True` would erase the kernels of {listing(changed)}. They are not as "
            "their initializers drew them, so they may be trained or loaded. Leave them out with "
            "`layers`, freeze them, or pass `overwrite=True`."
        )


def _initializer(penalty: Any) -> BankInitializer:
    """Start from the bank of the kernel's FBR, unless that is the paper's, which starts poorly."""
    banks = [term.bank for term in terms(penalty) if isinstance(term, FBR)]
    return BankInitializer(banks[-1] if banks and banks[-1].name != PAPERS_BANK else "auto")


def _with_added_terms(kernel: Kernel, given: list[Any] | None, default: FBR) -> Any:
    """Return the user's own terms with `given` added, in place of earlier additions."""
    parts = _users_terms(kernel.variable.regularizer)
    if given is None:
        given = [] if any(isinstance(part, FBR) for part in parts) else [default]
    for term in given:
        changes: dict[str, Any] = {"output_axis": kernel.slot.output_axis}
        if isinstance(term, FBR):
            parts.append(term.from_config(term.get_config() | changes | {"attached": True}))
        elif isinstance(term, Orthogonality):
            parts.append(Combined(term.from_config(term.get_config() | changes), attached=True))
        else:
            parts.append(Combined(term, attached=True))
    return parts[0] if len(parts) == 1 else Combined(*parts)


def _users_terms(regularizer: Any) -> list[Any]:
    if getattr(regularizer, "attached", False):
        return []
    if isinstance(regularizer, Combined):
        return [own for part in regularizer.regularizers for own in _users_terms(part)]
    return terms(regularizer)
