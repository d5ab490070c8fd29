import keras
import numpy as np
import pytest

from keras_fbr import FBR, Combined, Orthogonality, PenaltyLogger, StrengthScheduler
from tests.fbr.oracles import IMAGES, TARGETS, no_loss, penalty_of, small_model


@pytest.mark.core
def test_scheduled_strengths_take_effect_during_fit_alone(tmp_path):
    model = small_model(Combined(FBR(0.0), Orthogonality(0.0)))
    kernel = model.get_weights()[0]
    distance, error = float(FBR(1.0)(kernel)), float(Orthogonality(1.0)(kernel))
    jit_compile = keras.backend.backend() != "torch"
    model.compile(keras.optimizers.SGD(0.0), no_loss, jit_compile=jit_compile)
    options = {"validation_data": (IMAGES, TARGETS), "verbose": 0}
    model.fit(IMAGES, TARGETS, **options)

    scheduler = StrengthScheduler(lambda epoch, value: epoch + 1, lambda epoch, value: epoch / 4)
    history = model.fit(
        IMAGES, TARGETS, epochs=2, callbacks=[scheduler, PenaltyLogger()], **options
    )
    # Both FBR and Orthogonality follow the second schedule.
    expected = [distance, 2 * distance + 2 * error / 4]
    for name in ("loss", "val_loss", "penalty", "val_penalty"):
        assert history.history[name] == pytest.approx(expected, rel=1e-5)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    assert penalty_of(loaded) == model.evaluate(IMAGES, TARGETS, verbose=0) == 0


def test_a_shared_regularizer_follows_a_resumed_schedule_without_tracing_again():
    shared = FBR(1.0)
    layers = [keras.layers.Conv2D(1, 3, kernel_regularizer=shared) for _ in range(2)]
    model = keras.Sequential([keras.Input((6, 6, 2)), *layers])
    model.compile(keras.optimizers.SGD(0.0), no_loss)
    steps, full = set(), penalty_of(model)
    watch = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: steps.add(model.train_function))
    callbacks = [StrengthScheduler(lambda epoch, strength: strength / 2**epoch), watch]
    history = model.fit(IMAGES, TARGETS, initial_epoch=2, epochs=4, callbacks=callbacks, verbose=0)
    assert history.history["loss"] == pytest.approx([full / 4, full / 8])
    assert shared.strength == 1
    assert len(steps) == 1


@pytest.mark.core
@pytest.mark.parametrize("hook", ["on_train_batch_begin", "on_train_batch_end", "on_epoch_end"])
@pytest.mark.parametrize("compiles_again", [False, True])
def test_an_interrupted_warm_up_leaves_the_penalty_whole(hook, compiles_again):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = small_model(FBR(1.0))
    model.compile(keras.optimizers.SGD(0.0), no_loss)
    full, options = penalty_of(model), {"validation_data": (IMAGES, TARGETS), "verbose": 0}
    # Reading the model first makes Keras hand back the weights that it keeps apart on JAX.
    stop = keras.callbacks.LambdaCallback(**{hook: lambda *_, **__: interrupt(stop.model)})
    warm_up = StrengthScheduler(lambda epoch, strength: epoch * strength)
    with pytest.raises(KeyboardInterrupt):
        model.fit(IMAGES, TARGETS, callbacks=[warm_up, stop], **options)
    assert penalty_of(model) == full
    if compiles_again:
        model.compile(keras.optimizers.SGD(0.0), no_loss)
    history = model.fit(IMAGES, TARGETS, **options).history
    assert history["loss"] + history["val_loss"] == pytest.approx([full, full])


def test_bad_schedules_are_refused():
    for arguments in ((), (0.5,)):
        with pytest.raises(ValueError, match="must be a function"):
            StrengthScheduler(*arguments)
    for regularizer, message in ((None, "no regularizer"), (FBR(), "zero or more")):
        model = small_model(regularizer)
        model.compile("sgd", "mse")
        with pytest.raises(ValueError, match=message):
            model.fit(IMAGES, TARGETS, callbacks=[StrengthScheduler(lambda *_: -1.0)], verbose=0)


@pytest.mark.core
@pytest.mark.parametrize("regularizer", [None, Combined(FBR(1.0, 0.5), "l2")])
def test_the_data_loss_is_exact_while_the_penalty_moves(regularizer):
    model = small_model(regularizer)
    model.compile(keras.optimizers.SGD(0.1), "mse", metrics=["mse"])
    # Batches of 4, 4 and 2.
    history = model.fit(
        IMAGES,
        TARGETS,
        batch_size=4,
        epochs=2,
        validation_data=(IMAGES[:3], TARGETS[:3]),
        callbacks=[PenaltyLogger()],
        verbose=0,
    ).history
    for prefix in ("", "val_"):
        assert history[f"{prefix}data_loss"] == pytest.approx(history[f"{prefix}mse"], abs=1e-5)
        total = np.add(history[f"{prefix}data_loss"], history[f"{prefix}penalty"])
        assert total == pytest.approx(history[f"{prefix}loss"])


def test_the_validation_data_loss_is_exact_with_averaged_weights_and_long_executions():
    model = small_model(FBR(1.0))
    optimizer = keras.optimizers.SGD(0.1, use_ema=True)
    model.compile(optimizer, "mse", metrics=["mse"], steps_per_execution=2)
    options = {"validation_data": (IMAGES, TARGETS), "epochs": 2, "batch_size": 3, "verbose": 0}
    callbacks = [PenaltyLogger(), keras.callbacks.SwapEMAWeights()]
    history = model.fit(IMAGES, TARGETS, callbacks=callbacks, **options).history
    assert history["val_data_loss"] == pytest.approx(history["val_mse"], abs=1e-5)
    assert "data_loss" not in history


def test_early_stopping_can_watch_the_data_loss():
    model = small_model(FBR(1.0))
    model.compile(keras.optimizers.SGD(0.1), no_loss)
    stop = keras.callbacks.EarlyStopping("val_data_loss", min_delta=1e-3, mode="min", patience=1)
    options = {"validation_data": (IMAGES, TARGETS), "epochs": 5, "verbose": 0}
    history = model.fit(IMAGES, TARGETS, callbacks=[PenaltyLogger(), stop], **options).history
    assert len(history["val_loss"]) == 2
    assert history["val_loss"][1] < history["val_loss"][0] - 0.1


def test_a_model_without_keras_own_loss_tracker_trains_in_full():
    class OwnMetrics(keras.Sequential):
        metrics = []

    model = OwnMetrics(small_model(FBR(1.0)).layers)
    model.compile("sgd", "mse")
    model.fit(IMAGES, TARGETS, batch_size=2, callbacks=[PenaltyLogger()], verbose=0)
    assert int(model.optimizer.iterations) == 5
