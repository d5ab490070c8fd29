"""Where a solve is being traced, and what that allows."""

from dataclasses import dataclass

from keras_fbr import backend
from keras_fbr.backend import Tensor


@dataclass(frozen=True)
class Context:
    """Taken once, in the forward pass: the backward pass may be traced somewhere else."""

    # Outside training, the graph may be exported, and then converted or given to XLA.
    exportable: bool
    # There the FFT must run in pieces, which is slower than the products up to 256 a side.
    xla_on_cpu: bool
    # TensorFlow itself will run this graph, so it may hold what XLA cannot compile.
    native: bool
    # TensorFlow would round the factors of products to TF32.
    tf32: bool

    @classmethod
    def of(cls, x: Tensor, training: bool) -> Context:
        in_xla = backend.in_xla(x)
        return cls(
            exportable=not training,
            xla_on_cpu=in_xla and backend.xla_targets_cpu(),
            native=training and not in_xla and backend.in_tensorflow_graph(),
            tf32=backend.rounds_to_tf32(),
        )
