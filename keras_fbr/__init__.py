"""Filter bank regularization and Green's function layers for Keras 3."""

import importlib
from typing import TYPE_CHECKING, Any

from keras_fbr import banks, layers, models, plots, poisson
from keras_fbr.analysis import report
from keras_fbr.attach import regularize
from keras_fbr.callbacks import PenaltyLogger, StrengthScheduler
from keras_fbr.export import for_export
from keras_fbr.initializer import BankInitializer
from keras_fbr.layers import GI, GID, GIS, LI, GreenFunctionConv, Reconstruct
from keras_fbr.prior import Prior, with_prior
from keras_fbr.quantization import export_int8
from keras_fbr.regularizers import FBR, Combined, Orthogonality

if TYPE_CHECKING:
    from keras_fbr.classifier.prediction import predict
    from keras_fbr.classifier.training import train

__all__ = [
    "FBR",
    "GI",
    "GID",
    "GIS",
    "LI",
    "BankInitializer",
    "Combined",
    "GreenFunctionConv",
    "Orthogonality",
    "PenaltyLogger",
    "Prior",
    "Reconstruct",
    "StrengthScheduler",
    "banks",
    "export_int8",
    "for_export",
    "layers",
    "models",
    "plots",
    "poisson",
    "predict",
    "regularize",
    "report",
    "train",
    "with_prior",
]


def __getattr__(name: str) -> Any:
    """Import `train` and `predict` late, so that loading a model needs no image library."""
    modules = {"train": "training", "predict": "prediction"}
    if name not in modules:
        raise AttributeError(f"module 'keras_fbr' has no attribute {name!r}")
    return getattr(importlib.import_module(f"keras_fbr.classifier.{modules[name]}"), name)
