"""The penalty that `regularize` attaches by default. docs/results.md has the evidence."""

from keras_fbr.regularizers import FBR

# The most that the default adds to the loss of any model.
TOTAL_STRENGTH = 0.1


def default_penalty(kernels: int = 1) -> FBR:
    """Return the penalty for each of a model's `kernels` spatial kernels.

    The penalty is the same at any scale of the kernel. So one strength suits every layer, and no
    kernel shrinks faster than the moving statistics of a batch norm can follow.
    """
    return FBR(TOTAL_STRENGTH / kernels, bank="auto", match="relative")
