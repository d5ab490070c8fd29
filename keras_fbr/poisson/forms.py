"""One TensorFlow graph that every runtime can run, and that TensorFlow itself runs fast."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

from keras_fbr.backend import TENSORFLOW, Tensor

if TENSORFLOW:
    import tensorflow as tf

# Converted files keep this in the name of each step of a solve.
SOLVE_SCOPE = "keras_fbr_solve"


def call_in_forms(
    portable: Callable[..., Tensor], by_device: Mapping[str, Callable[..., Tensor]], *inputs: Tensor
) -> Tensor:
    """Call `portable`, and store functions of the same result that TensorFlow puts in its place.

    XLA and the converters to LiteRT, ONNX and OpenVINO make no such exchange.
    """
    interface = {"api_implements": f"keras_fbr_{uuid.uuid4().hex}"}

    def traced(function: Callable[..., Tensor], **attributes: str) -> Any:
        def solve(*inputs: Tensor) -> Tensor:
            with tf.name_scope(SOLVE_SCOPE):
                return function(*inputs)

        return tf.function(solve, autograph=False, experimental_attributes=interface | attributes)

    for device, function in by_device.items():
        traced(function, api_preferred_device=device).get_concrete_function(*inputs).add_to_graph()
    return traced(portable)(*inputs)
