"""Where a solve runs, and what that allows."""

from typing import NamedTuple

from keras_fbr import backend
from keras_fbr.backend import Tensor


class Context(NamedTuple):
    """Taken once, in the forward pass: the backward pass may be traced somewhere else."""

    eager: bool
    # Outside training, a graph may be exported, and then converted or given to XLA.
    exportable: bool
    # XLA compiles the whole program.
    in_xla: bool
    on_cpu: bool
    # The device would round the factors of products to TF32.
    tf32: bool

    @classmethod
    def of(cls, x: Tensor, training: bool) -> Context:
        eager, on_cpu = backend.is_eager(x), backend.on_cpu(x)
        return cls(
            eager=eager,
            exportable=not training and not eager,
            in_xla=backend.JAX or backend.in_xla(x),
            on_cpu=on_cpu,
            tf32=backend.rounds_to_tf32(on_cpu),
        )

    @property
    def xla_on_cpu(self) -> bool:
        """There an FFT must run in pieces."""
        return self.in_xla and self.on_cpu

    @property
    def may_cast_memory(self) -> bool:
        """Whether the backend itself will run the solve, and neither XLA nor a converter."""
        return not self.in_xla and not self.exportable

    @property
    def fuses(self) -> bool:
        """Whether to mark out passes. On a GPU, XLA finds them itself or has been turned off."""
        return self.on_cpu and not backend.TORCH

    @property
    def compiles_passes(self) -> bool:
        """Whether XLA for the CPU is sure to run those passes, which may then be written for it."""
        is_graph = self.in_xla or backend.in_tensorflow_graph()
        return self.on_cpu and is_graph and not self.exportable

    @property
    def compiles_products(self) -> bool:
        """On a CPU without oneDNN, XLA's small products take half the time of TensorFlow's.

        They round differently, so eager calls do without them and keep their bits once traced.
        """
        return self.on_cpu and not self.in_xla and not self.eager
