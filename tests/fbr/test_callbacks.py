import keras
import numpy as np
import pytest

from keras_fbr import FBR, Combined, Orthogonality, PenaltyLogger, StrengthScheduler
from tests.fbr.oracles import IMAGES, TARGETS, no_loss, penalty_of, small_model


@pytest.mark.core
def test_scheduled_strengths_take_effect_and_are_saved(tmp_path):
    model = small_model(Combined(FBR(0.0), Orthogonality(0.0)))
    kernel = model.get_weights()[0]
    distance, error = float(FBR(1.0)(kernel)), float(Orthogonality(1.0)(kernel))
    jit_compile = keras.backend.backend() != "torch"
    model.compile(keras.optimizers.SGD(0.0), no_loss, jit_compile=jit_compile)
    options = {"validation_data": (IMAGES, TARGETS), "verbose": 0}
    model.fit(IMAGES, TARGETS, **options)

    scheduler = StrengthScheduler(lambda epoch, value: value + 1, lambda epoch, value: epoch / 4)
    history = model.fit(
        IMAGES, TARGETS, epochs=2, callbacks=[scheduler, PenaltyLogger()], **options
    )
    # Both FBR and Orthogonality follow the second schedule.
    expected = [distance, 2 * distance + 2 * error / 4]
    for name in ("loss", "val_loss", "penalty", "val_penalty"):
        assert history.history[name] == pytest.approx(expected, rel=1e-5)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", compile=False)
    assert penalty_of(loaded) == pytest.approx(expected[-1], rel=1e-5)


def test_a_shared_regularizer_is_scheduled_once_and_without_tracing_again():
    shared = FBR(1.0)
    layers = [keras.layers.Conv2D(1, 3, kernel_regularizer=shared) for _ in range(2)]
    model = keras.Sequential([keras.Input((6, 6, 2)), *layers])
    model.compile("sgd", "mse")
    steps = set()
    watch = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: steps.add(model.train_function))
    halve = StrengthScheduler(lambda epoch, value: value / 2)
    model.fit(IMAGES, TARGETS, epochs=3, callbacks=[halve, watch], verbose=0)
    assert (shared.strength, shared.orthogonality) == (1 / 8, 0)
    assert len(steps) == 1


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


def test_early_stopping_can_watch_the_data_loss():
    model = small_model(FBR(1.0))
    model.compile(keras.optimizers.SGD(0.1), no_loss)
    stop = keras.callbacks.EarlyStopping("val_data_loss", min_delta=1e-3, mode="min", patience=1)
    options = {"validation_data": (IMAGES, TARGETS), "epochs": 5, "verbose": 0}
    history = model.fit(IMAGES, TARGETS, callbacks=[PenaltyLogger(), stop], **options).history
    assert len(history["val_loss"]) == 2
    assert history["val_loss"][1] < history["val_loss"][0] - 0.1
