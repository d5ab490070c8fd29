import keras
import numpy as np
import pytest

from keras_fbr import progress
from keras_fbr.data import Split
from keras_fbr.runs import checkpoint, training
from keras_fbr.runs.batches import Batches
from keras_fbr.runs.recipe import Recipe
from keras_fbr.runs.store import Store

SPLIT = Split(np.arange(20, dtype="uint8").reshape(20, 1, 1, 1), np.arange(20) % 2, [])


def new_model():
    keras.utils.set_random_seed(0)
    stack = [keras.layers.Flatten(), keras.layers.BatchNormalization(), keras.layers.Dense(2)]
    return keras.Sequential([keras.Input((1, 1, 1)), *stack])


def test_a_pass_shows_every_image_once_in_an_order_of_its_own():
    batches = Batches(SPLIT, Recipe(augment=None, batch_size=8), seed=0)
    passes = [np.concatenate([batches[start + i][0] for i in range(3)]) for start in (0, 3)]
    for images in passes:
        np.testing.assert_allclose(np.sort(255 * images, axis=None), range(20), atol=1e-4)
    assert not np.array_equal(*passes)


@pytest.mark.core
def test_a_killed_run_ends_with_the_weights_of_a_whole_one(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    store, epochs = Store(tmp_path), []

    def noisy(images, rng):
        return images + rng.random(images.shape)

    def kill(epoch, logs):
        epochs.append(epoch)
        if epochs == [0, 1, 2]:
            raise KeyboardInterrupt

    def run(callbacks, saved, steps=2):
        model, recipe = new_model(), Recipe(augment=noisy, batch_size=8, validate_every=steps)
        training.train(model, Batches(SPLIT, recipe, 0), 8 // steps, callbacks, checkpoint=saved)
        return model.get_weights()

    killer = [keras.callbacks.LambdaCallback(on_epoch_begin=kill)]
    with pytest.raises(KeyboardInterrupt):
        run(killer, checkpoint.Checkpoint(store, "state.npz"))
    resumed = run(killer, checkpoint.Checkpoint(store, "state.npz"))
    assert epochs == [0, 1, 2, 2, 3]
    np.testing.assert_equal(resumed, run([], None, steps=8))


def test_no_tuner_thread_reads_the_batches():
    assert Batches(SPLIT, Recipe(), seed=0).for_fit().options().autotune.enabled is False


def test_a_long_run_reports_to_a_log(monkeypatch, capsys):
    with progress.training_bar("[l2]", steps=10, done=2) as callback:
        for seconds in (60, 60, 0):
            monkeypatch.setattr(progress, "LOG_SECONDS", seconds)
            callback.on_train_batch_end(0, {})
    assert capsys.readouterr().out.strip() == "[l2]: 50%, 0:00:01 left"
