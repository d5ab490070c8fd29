"""Ten epochs on 1,000 images at Keras's default batch norm momentum, with each of our defaults.

python -m benchmarks.prior.momentum
"""

import keras

import keras_fbr
from benchmarks.timing import print_header, print_row
from keras_fbr.experiments import fashion_sample, small_cnn

ARMS = ("no penalty", "regularize", "with_prior")


def accuracy(arm: str, seed: int) -> float:
    (images, labels), validation, _ = fashion_sample()
    keras.utils.set_random_seed(seed)
    model = small_cnn((28, 28, 1), 10)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.99
    if arm == "regularize":
        keras_fbr.regularize(model, verbose=False)
    if arm == "with_prior":
        model = keras_fbr.with_prior(model, images, verbose=False)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"])
    model.fit(images, labels, epochs=10, verbose=0)
    return 100 * model.evaluate(*validation, verbose=0)[1]


if __name__ == "__main__":
    print_header("validation %", "seed 0", "seed 1", "seed 2")
    for name in ARMS:
        print_row([name, *(accuracy(name, seed) for seed in range(3))])
