"""TensorFlow graphs: sizes unknown until run time, XLA, and exported models."""

import os
import textwrap
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_fbr import GI, GID, GIS, LI
from tests.green import oracles
from tests.green.cases import METHODS, OPERATORS, inputs, noise, unmixed
from tests.support import assert_close, gradient, run_python, value_and_gradient


def output_and_gradient(layer, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x, training=True)
        loss = tf.reduce_sum(y**2)
    return y, tape.gradient(loss, x)


def operations(function, *arguments):
    graph = tf.function(function).get_concrete_function(*arguments).graph
    return {operation.type for operation in graph.get_operations()}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("name", "boundary", "padding", "declared", "sizes"),
    [(*operator, (None, None), [(7, 10), (1, 2)]) for operator in OPERATORS]
    + [("GIS", "padded", 4, (None, 4, None), [(3, 4, 5)])],
)
def test_unknown_sizes_equal_known_ones(name, boundary, padding, declared, sizes, method):
    layer = unmixed(name, boundary=boundary, padding=padding, method=method)
    batches = [tf.constant(inputs(name, size, solves=3)) for size in sizes]
    signature = [tf.TensorSpec((None, *declared, batches[0].shape[-1]))]
    graph = tf.function(lambda x: output_and_gradient(layer, x), signature, autograph=False)
    for x in batches:
        for actual, expected in zip(graph(x), output_and_gradient(layer, x), strict=True):
            assert_close(actual, expected)


@pytest.mark.parametrize("declared", [(None, None), (3, None)])
def test_auto_chooses_at_run_time_and_refuses_no_size(declared):
    layer = GID(mix=None)
    signature = [tf.TensorSpec((None, *declared, 2))]
    graph = tf.function(lambda x: output_and_gradient(layer, x), signature, autograph=False)
    # Matrices for the second width would take 100 GB.
    for x in (noise(2, 3, 9, 2), noise(1, 3, 120_000, 2)):
        y = oracles.layer("GID", x, pad=4)
        assert_close(graph(x)[0], y, 1e-3)
        assert_close(graph(x)[1], oracles.layer("GID", 2 * y, pad=4), 1e-3)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_fit_and_predict_on_images_of_many_sizes(jit_compile):
    model = keras.Sequential([keras.Input((None, None, 3)), GID(4), GI(boundary="neumann")])
    model.compile("adam", "mse", jit_compile=jit_compile)
    batches = [noise(2, 5, 9, 3), noise(3, 8, 6, 3)]
    data = tf.data.Dataset.from_generator(
        lambda: batches, output_signature=tf.TensorSpec((None, None, None, 3))
    ).repeat()
    history = model.fit(data.map(lambda x: (x, x[..., :2])), steps_per_epoch=2, epochs=3, verbose=0)
    assert history.history["loss"][-1] < history.history["loss"][0]
    for x in batches:
        assert_close(model.predict(x, verbose=0), model(x))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("jit_compile", [False, True])
def test_gradient_penalty_with_the_tape_outside_the_graph(jit_compile, method):
    layer, x = GIS(mix=None, method=method), inputs("GIS", (6, 6), solves=1)

    def penalty(x):
        return tf.reduce_sum(output_and_gradient(layer, x)[1] ** 2)

    compiled = tf.function(penalty, jit_compile=jit_compile)
    assert_close(value_and_gradient(compiled, x)[1], value_and_gradient(penalty, x)[1])


@pytest.mark.parametrize(("side", "uses_fft"), [(28, False), (256, True)])
def test_auto_takes_the_fft_for_large_maps(side, uses_fft):
    layer = GID(mix=None)
    used = operations(lambda x: layer(x, training=True), tf.TensorSpec((None, side, side, 8)))
    assert ("FFT2D" in used) == uses_fft


@pytest.mark.parametrize("learn_screening", [False, True])
def test_gradients_pass_through_a_graph_for_inference(learn_screening):
    layer, x = GID(learn_screening=learn_screening), tf.constant(noise(2, 60, 9, 4))

    def gradients(training):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(layer(x, training=training) ** 3)
        return tape.gradient(loss, [x, *layer.trainable_weights])

    for expected, actual in zip(gradients(True), tf.function(gradients)(False), strict=True):
        assert_close(actual, expected)


@pytest.mark.slow
def test_parallel_branches_under_xla_do_not_hang():
    """The hang is a race, which shows within a few steps once the cores are contended."""
    program = """
        import keras, numpy as np, keras_fbr
        x = keras.Input((200, 200, 4))
        branches = [keras_fbr.GID(method="fft", padding=padding)(x) for padding in (4, 4, 4, 0)]
        model = keras.Model(x, keras.layers.Add()([*branches, keras_fbr.GID()(x)]))
        model.compile("sgd", "mse", jit_compile=True)
        data = np.ones((1, 200, 200, 4), "float32")
        for _ in range(150):
            loss = model.train_on_batch(data, data)
            model.predict_on_batch(data)
        print(loss)
    """
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(run_python, "-c", textwrap.dedent(program)) for _ in range(2)]
    assert all(np.isfinite(float(run.result())) for run in runs)


@pytest.mark.parametrize("shape", [(2, 150, 130, 6), (1, 2, 9000, 16), (1, 30, 31, 40, 3)])
def test_xla_gives_the_same_fft(shape):
    layer, x = GID(mix=None, method="fft"), tf.constant(noise(*shape))
    compiled = tf.function(lambda x: output_and_gradient(layer, x), jit_compile=True)
    for actual, expected in zip(compiled(x), output_and_gradient(layer, x), strict=True):
        assert_close(actual, expected)


def test_saved_models_serve_with_tensorflow_alone_and_no_xla(tmp_path):
    """Exports hold hints for XLA. The flag makes TensorFlow run them as if it had none."""
    cases = {"known": ((9, 8, 3), [(9, 8)]), "unknown": ((None, None, 3), [(9, 8), (4, 7)])}
    for case, (shape, sizes) in cases.items():
        layers = [GID(4), GIS(3, method="fft"), LI(4, boundary="dirichlet"), GI(method="matrix")]
        model = keras.Sequential([keras.Input(shape), *layers])
        model.export(tmp_path / case, verbose=False)
        assert (
            b"_XlaMustCompile\x12\x02\x28\x01"
            not in (tmp_path / case / "saved_model.pb").read_bytes()
        )
        for index, x in enumerate(noise(batch, *size, 3) for size in sizes for batch in (0, 1, 5)):
            np.savez(tmp_path / f"{case}{index}.npz", x=x, y=model(x))
    program = """
        import pathlib, sys
        sys.modules["keras_fbr"] = None
        import numpy as np, tensorflow as tf
        for case in ("known", "unknown"):
            served = tf.saved_model.load(case)
            for path in pathlib.Path().glob(case + "*.npz"):
                x, expected = np.load(path).values()
                (y,) = served.signatures["serving_default"](tf.constant(x)).values()
                np.testing.assert_allclose(y, expected, 0, 1e-4 * np.abs(expected).max(initial=1))
                print("served")
    """
    for flags in ("", "--tf_xla_always_defer_compilation=true"):
        environment = {**os.environ, "TF_XLA_FLAGS": flags}
        printed = run_python("-c", textwrap.dedent(program), cwd=tmp_path, env=environment)
        assert printed.count("served") == 9


@pytest.mark.parametrize("axis", [0, 3])
def test_gradient_from_a_gather(axis):
    """TensorFlow makes that gradient sparse, or forgets its shape."""
    layer, x = GID(mix=None), inputs("GID", (5, 5))

    def loss(x):
        return tf.reduce_sum(tf.gather(layer(x), [1], axis=axis) ** 2)

    slope = tf.function(gradient(loss), [tf.TensorSpec((None, None, None, 4))])
    mask = np.moveaxis(np.zeros_like(x), axis, 0)
    mask[1] = 2
    assert_close(slope(x), layer(layer(x) * np.moveaxis(mask, 0, axis)))
