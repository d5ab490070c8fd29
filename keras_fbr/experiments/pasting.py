"""The lines that build an arm's model as it was measured, for the user to paste."""

import inspect
import os
import sys
from collections.abc import Mapping
from typing import Any

from keras_fbr.experiments.arms import STANDARD_ARMS, Arm, fill_in
from keras_fbr.experiments.building import ModelFunction, ModelMaker, offers_gid


def lines_to_paste(
    arm: Arm,
    strength: float | None,
    new_model: ModelMaker,
    data: object,
    options: Mapping[str, Any],
) -> str:
    """Return an arm's code with its imports. `data` and `options` are those of `load_data`."""
    function, has_gid = new_model.function, arm is STANDARD_ARMS["gid"]
    code = fill_in(arm.code, strength, new_model())
    if arm not in STANDARD_ARMS.values():
        return code
    name, lines = _function_name(function), []
    # A user's own `model` serves as it is, unless it differs from the arm's in its GID layers.
    usual_gid = offers_gid(function) and inspect.signature(function).parameters["gid"].default
    if name.startswith("keras_fbr.") or has_gid or usual_gid is not False:
        sizes = f"{new_model.data.input_shape}, {len(new_model.data.class_names)}"
        gid = f", gid={has_gid}" if offers_gid(function) else ""
        note = "  # The function that you passed." if name == "make_model" else ""
        lines.append(f"model = {name}({sizes}{gid}){note}")
    if arm.name == "prior" and isinstance(data, str | os.PathLike):
        keywords = "".join(f", {key}={value!r}" for key, value in options.items() if value)
        lines.append(
            f"images = keras_fbr.data.load_data({os.fspath(data)!r}{keywords}).train.pixels"
        )
    elif arm.name == "prior":
        code += "  # `images` is your training images, in 0..1."
    body = "\n".join(filter(None, [*lines, code]))
    modules = ["keras", "keras_fbr", "keras_fbr.data", name.rpartition(".")[0]]
    imports = ", ".join(module for module in modules if module and f"{module}." in body)
    return f"import {imports}\n{body}" if imports else body


def _function_name(function: ModelFunction) -> str:
    name = getattr(function, "__name__", "")
    if not name.isidentifier():
        return "make_model"
    module = str(function.__module__)
    package = module.rpartition(".")[0]
    if not module.startswith("keras_fbr."):
        return name
    return f"{package if hasattr(sys.modules[package], name) else module}.{name}"
