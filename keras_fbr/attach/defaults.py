"""The penalty that `regularize` attaches by default. docs/results.md has the evidence."""

from keras_fbr.regularizers import FBR

# The most that the default adds to the loss of any model.
TOTAL_STRENGTH = 0.1


def default_penalty(kernels: int = 1) -> FBR:
    """Return the penalty for each of a model's `kernels` spatial kernels.

    It has no scale, so it need not know what a kernel holds or what follows it, and it shrinks
    no kernel under the moving statistics of a batch norm.
    """
    return FBR(TOTAL_STRENGTH / kernels, bank="auto", match="relative")
