"""Compare regularizers on your own model: a backbone that brings its own rescaling.

python examples/compare_backbone.py photos --weights imagenet
"""

import argparse

import keras

from keras_fbr.experiments import Recipe, compare, shift_and_flip

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", help="a folder of class folders, an .npz file or a TFDS name")
parser.add_argument("--weights", help="imagenet or a weights file (default: random weights)")
parser.add_argument("--arms", nargs="+", help="(default: those that fit the weights)")
parser.add_argument("--image-size", type=int, default=96)
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--trials", type=int, default=3)
options = parser.parse_args()


def mobilenet(input_shape, classes):
    backbone = keras.applications.MobileNetV3Small(
        input_shape, include_top=False, weights=options.weights, pooling="avg"
    )
    images = keras.Input(input_shape)
    # `compare` gives pixels in 0..1, and the backbone's own first layer rescales from 0..255.
    features = backbone(keras.layers.Rescaling(255)(images))
    return keras.Model(images, keras.layers.Dense(classes)(features))


comparison = compare(
    options.data,
    mobilenet,
    arms=options.arms,
    recipe=Recipe(learning_rate=3e-4, augment=shift_and_flip),
    channels=3,
    image_size=options.image_size,
    epochs=options.epochs,
    seeds=options.seeds,
    trials=options.trials,
)
print(f"{comparison.best.name}: {comparison.best.test_accuracy:.1%} on the test images")
