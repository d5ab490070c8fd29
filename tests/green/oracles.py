"""Slow float64 references that share no code with the package. Maps are single, with no batch."""

import numpy as np
import scipy.fft


def algorithm_a(image_size, pad):
    size = tuple(n + 2 * pad for n in image_size)
    rank = len(size)
    dirac, laplace = np.zeros(size), np.zeros(size)

    def index(point):  # Wraps only on grids narrower than the stencil.
        return tuple(i % n for i, n in zip(point, size, strict=True))

    dirac[index([1] * rank)] = 1
    laplace[index([1] * rank)] = -2 * rank
    for axis in range(rank):
        for side in (0, 2):
            laplace[index([side if a == axis else 1 for a in range(rank)])] += 1
    with np.errstate(divide="ignore", invalid="ignore"):
        green_f = np.fft.fftn(dirac) / np.fft.fftn(laplace)
    green_f[(0,) * rank] = 0
    return green_f


def algorithm_b(padded_l, green_f):
    """Without the crop, which for `GID` comes after the derivative."""
    potential = np.fft.ifftn(np.fft.fftn(padded_l) * green_f).real
    return potential - potential[(0,) * potential.ndim]


def paper(blocks, field_in, field_out, pad):
    size = blocks[0].shape
    axes = range(len(size) - 1, -1, -1)
    padded = [np.pad(block, pad) for block in blocks]
    laplacian = padded[0]
    if field_in:
        laplacian = sum(e - np.roll(e, 1, axis) for e, axis in zip(padded, axes, strict=True))
    potential = algorithm_b(laplacian, algorithm_a(size, pad))
    outputs = [np.roll(potential, -1, a) - potential for a in axes] if field_out else [potential]
    return [output[tuple(slice(pad, pad + n) for n in size)] for output in outputs]


def dense(blocks, field_in, field_out, boundary, pad):
    """Least squares with explicit difference matrices."""
    pad = pad if boundary == "padded" else 0
    window = tuple(slice(pad, pad + n) for n in blocks[0].shape)
    blocks = [np.pad(block, pad) for block in blocks]
    size = blocks[0].shape

    def difference(axis):
        n = size[axis]
        along = {
            "padded": np.roll(np.eye(n), 1, 1) - np.eye(n),
            "neumann": np.diff(np.eye(n), axis=0, append=np.eye(n)[-1:]),
            "dirichlet": np.diff(np.eye(n), axis=0, prepend=0, append=0),
        }[boundary]
        before, after = (np.eye(int(np.prod(part))) for part in (size[:axis], size[axis + 1 :]))
        return np.kron(np.kron(before, along), after)

    gradient = np.vstack([difference(axis) for axis in reversed(range(len(size)))])
    matrix = gradient if field_in else -gradient.T @ gradient
    potential = np.linalg.lstsq(matrix, np.ravel(blocks), rcond=1e-10)[0]
    if boundary == "padded":
        potential = potential - potential[0]
    outputs = (gradient @ potential if field_out else potential).reshape(-1, *size)
    return [output[window] for output in outputs]


def scipy_solve(laplacian, boundary):
    if boundary == "neumann":
        forward, inverse, kind = scipy.fft.dctn, scipy.fft.idctn, 2
        angles = [np.pi * np.arange(n) / n for n in laplacian.shape]
    else:
        forward, inverse, kind = scipy.fft.dstn, scipy.fft.idstn, 1
        angles = [np.pi * np.arange(1, n + 1) / (n + 1) for n in laplacian.shape]
    eigenvalues = sum(2 * np.cos(angle) - 2 for angle in np.meshgrid(*angles, indexing="ij"))
    eigenvalues[eigenvalues == 0] = np.inf
    return inverse(forward(laplacian, kind) / eigenvalues, kind)


def layer(name, x, reference=paper, **settings):
    """Apply a reference to each example and each field of a channels-last batch."""
    rank = x.ndim - 2
    count = x.shape[-1] // {"GI": rank, "GID": rank, "GIS": rank + 1}.get(name, 1)
    if name == "GIS":
        return x[..., :count] + layer("GI", x[..., count:], reference, **settings)

    def solve(example):
        maps = np.moveaxis(example.astype("float64"), -1, 0)
        fields = [
            reference(maps[c::count], name in ("GI", "GID"), name == "GID", **settings)
            for c in range(count)
        ]
        return np.stack([block for blocks in zip(*fields, strict=True) for block in blocks], -1)

    return np.stack([solve(example) for example in x])
