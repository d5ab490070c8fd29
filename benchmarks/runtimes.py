"""Export a model, and return a function that runs the file in the real runtime."""

import os
import sys

import numpy as np

# Both would report usage to their makers. OpenVINO does without the module.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None


def saved_model(model, folder):
    import tensorflow as tf

    model.export(folder / "served", verbose=False)
    signature = tf.saved_model.load(folder / "served").signatures["serving_default"]
    # By keyword: a positional call first fails inside TensorFlow, which takes over a millisecond.
    (name,) = signature.structured_input_signature[1]
    return lambda x: next(iter(signature(**{name: tf.constant(x)}).values()))


def litert(model, folder, **settings):
    model.export(str(folder / "model.tflite"), format="litert", verbose=False, **settings)
    return load_litert(folder / "model.tflite")


def load_litert(path):
    """This interpreter has no Flex delegate, so it refuses any op that is not LiteRT's own."""
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(path)).get_signature_runner("serving_default")
    (name,) = runner.get_input_details()
    return lambda x: next(iter(runner(**{name: x}).values()))


def onnx(model, folder):
    import onnxruntime

    model(np.zeros((1, *model.input_shape[1:]), "float32"))  # Keras asks for one call first.
    model.export(str(folder / "model.onnx"), format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]


def openvino(model, folder):
    import openvino

    model.export(str(folder / "model.xml"), format="openvino", verbose=False)
    # It would compute in bfloat16 on CPUs that have it.
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.compile_model(folder / "model.xml", "CPU", settings)
    return lambda x: compiled(x)[0]


RUNTIMES = [saved_model, litert, onnx, openvino]
