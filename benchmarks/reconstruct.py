"""Time `poisson.reconstruct` beside other solvers, each run only until it reaches the same error.

    python -m benchmarks.reconstruct

It needs PyAMG. Weights change with every call in training, so each time includes making the matrix.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyamg
import tensorflow as tf
from scipy import ndimage, sparse
from scipy.sparse import linalg

from benchmarks.timing import median_times, print_header, print_row
from keras_fbr import poisson

ERROR = 1e-3
TOLERANCES = [0.5, *(10 ** (-half / 2) for half in range(1, 20))]
# Autodiff keeps several maps of every iteration. Past this it needs gigabytes.
MOST_STORED_PIXELS = 1e8


class Problem(NamedTuple):
    field: np.ndarray
    values: np.ndarray
    confidence: np.ndarray
    weights: np.ndarray


def smooth_noise(rng: np.random.Generator, side: int) -> np.ndarray:
    noise = ndimage.zoom(rng.normal(size=(8, 8)), side / 8)
    return noise[None, ..., None] / noise.std()


def in_a_mask(rng: np.random.Generator, side: int) -> Problem:
    """A noisy gradient within a ring, with one known value."""
    radius = np.hypot(*np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j])[None, ..., None]
    inside, surface = (radius > 0.2) & (radius < 0.95), smooth_noise(rng, side)
    weights = np.concatenate([inside & np.roll(inside, -1, axis) for axis in (2, 1)], -1)
    field = np.asarray(poisson.gradient(surface)) + rng.normal(0, 0.01, weights.shape)
    confidence = np.zeros_like(surface)
    confidence[0, side // 4, side // 2] = 1
    return Problem(field, surface, confidence, weights)


def from_points(rng: np.random.Generator, side: int) -> Problem:
    """Depth from 1% of its pixels, with weights that are 100 times weaker across its edges."""
    depth = np.floor(smooth_noise(rng, side))
    weights = np.where(np.asarray(poisson.gradient(depth)) == 0, 1, 0.01)
    return Problem(0 * weights, depth, 100 * (rng.random(depth.shape) < 0.01), weights)


def by_matrix(solver: Callable, side: int) -> Callable:
    """With `backward`, it solves a second time, as a hand-written gradient would."""
    one_way = sparse.diags([np.r_[-np.ones(side - 1), 0], np.ones(side - 1)], [0, 1])
    same = sparse.identity(side)
    differences = sparse.vstack([sparse.kron(same, one_way), sparse.kron(one_way, same)]).tocsr()
    transposed = differences.T.tocsr()

    def solve(problem: Problem, tolerance: float, backward: bool) -> np.ndarray:
        field, values, confidence, weights = (np.moveaxis(x, -1, 0).ravel() for x in problem)
        matrix = transposed @ sparse.diags(weights) @ differences + sparse.diags(confidence)
        used = matrix.diagonal() > 0
        inverse, u = solver(matrix[used][:, used], tolerance), np.zeros(side**2)
        u[used] = inverse((transposed @ (weights * field) + confidence * values)[used])
        if backward:
            inverse(u[used])
        return u.reshape(problem.values.shape)

    return solve


def direct(matrix: sparse.spmatrix, _: float) -> Callable:
    options = {"SymmetricMode": True}  # With this ordering, twice as fast as the default.
    return linalg.splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve


def multigrid(matrix: sparse.spmatrix, tolerance: float) -> Callable:
    return partial(pyamg.ruge_stuben_solver(matrix).solve, tol=tolerance, accel="cg")


def conjugate_gradients(problem: Problem, tolerance: float) -> tuple[tf.Tensor, tf.Tensor]:
    """In float32, scaled by the diagonal. Returns the number of iterations too."""
    field, values, confidence, weights = problem

    def inflow(flux: tf.Tensor, sign: int = -1) -> tf.Tensor:
        x, y = tf.split(flux, 2, -1)
        return tf.roll(x, 1, 2) + tf.roll(y, 1, 1) + sign * (x + y)

    def step(count: tf.Tensor, *state: tf.Tensor) -> tuple[tf.Tensor, ...]:
        u, residual, direction, product = state
        slopes = tf.concat([tf.roll(direction, -1, axis) - direction for axis in (2, 1)], -1)
        image = inflow(weights * slopes) + confidence * direction
        length = product / tf.reduce_sum(direction * image)
        u, residual = u + length * direction, residual - length * image
        following = tf.reduce_sum(scale * residual**2)
        return count + 1, u, residual, scale * residual + following / product * direction, following

    scale = tf.math.reciprocal_no_nan(inflow(weights, 1) + confidence)
    source = inflow(weights * field) + confidence * values
    first = tf.reduce_sum(scale * source**2)
    start = 0, 0 * source, source, scale * source, first
    count, u, *_ = tf.while_loop(
        lambda *state: state[-1] > tolerance**2 * first, step, start, maximum_iterations=20_000
    )
    return u, count


def in_graph(solver: Callable) -> Callable:
    @tf.function
    def solve(problem: Problem, tolerance: float, backward: bool) -> list[tf.Tensor]:
        if not backward:
            return [solver(problem, tolerance)]
        with tf.GradientTape() as tape:
            tape.watch(problem)
            u = solver(problem, tolerance)
        return [u, tape.gradient(u, problem, output_gradients=u)]

    return lambda problem, *settings: solve(problem, *settings)[0].numpy()


def measure(problem: Problem, side: int) -> list[dict[str, float]]:
    """Return the times of the solve, and those with its gradient."""
    problem.weights[:, :, -1, 0] = problem.weights[:, -1, :, 1] = 0
    arrays = Problem(*(x.astype(float) for x in problem))
    tensors = Problem(*(tf.constant(x, "float32") for x in arrays))
    ours = partial(in_graph(lambda x, limit: poisson.reconstruct(*x, tolerance=limit)), tensors)
    solvers = {
        "SciPy": partial(by_matrix(direct, side), arrays),
        "PyAMG": partial(by_matrix(multigrid, side), arrays),
        "plain CG": partial(in_graph(lambda *x: conjugate_gradients(*x)[0]), tensors),
        "ours": ours,
    }
    exact = solvers["SciPy"](0, False)

    def reaches(solve: Callable, tolerance: float) -> bool:
        return np.abs(solve(tolerance, False) - exact).max() <= ERROR * np.abs(exact).max()

    loosest = {k: next(filter(partial(reaches, f), TOLERANCES), None) for k, f in solvers.items()}
    calls = {name: partial(solvers[name], limit) for name, limit in loosest.items() if limit}
    assert reaches(ours, ERROR)
    calls["ours, default"] = partial(ours, ERROR)
    forward = median_times({name: partial(call, False) for name, call in calls.items()}, rounds=3)
    if limit := loosest["plain CG"]:
        iterations = int(tf.function(conjugate_gradients)(tensors, limit)[1])
        if iterations * side**2 > MOST_STORED_PIXELS:
            del calls["plain CG"]
    return [forward, median_times({k: partial(call, True) for k, call in calls.items()}, rounds=3)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reconstruct", description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=[128, 256, 512, 1024])
    sides = parser.parse_args().sides
    results = {
        f"{name}, {side}²": measure(make(np.random.default_rng(0), side), side)
        for name, make in {"a mask": in_a_mask, "points": from_points}.items()
        for side in sides
    }
    peers, ours = ["SciPy", "PyAMG", "plain CG"], ["ours", "ours, default"]
    for index, title in enumerate(["the solve, ms", "with its gradient, ms"]):
        print_header(title, *peers, *ours, "× fastest peer", "the same, default")
        for case, both in results.items():
            times = both[index]
            fastest = min(times[name] for name in peers if name in times)
            ratios = [f"{fastest / times[name]:.1f}" for name in ours]
            print_row([case, *(times.get(name, "") for name in peers + ours), *ratios])


if __name__ == "__main__":
    main()
