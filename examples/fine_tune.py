"""Fine-tune with `regularize`: learn five kinds of garment, then five more from 20 images each.

python examples/fine_tune.py fine_tune.png
"""

import argparse

import keras
from matplotlib.figure import Figure

import keras_fbr
from keras_fbr.experiments import fashion_sample, small_cnn

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("picture")
parser.add_argument("--epochs", type=int, default=30)
options = parser.parse_args()

(images, labels), (held_out, held_out_labels), _ = fashion_sample()
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
keras.utils.set_random_seed(0)
pretrained = small_cnn((28, 28, 1), 5)
pretrained.compile("adam", loss)
pretrained.fit(images[labels % 2 == 1], labels[labels % 2 == 1] // 2, epochs=5, verbose=0)

few = [index for label in range(0, 10, 2) for index in (labels == label).nonzero()[0][:20]]
validation = held_out[held_out_labels % 2 == 0], held_out_labels[held_out_labels % 2 == 0] // 2
figure = Figure(figsize=(8, 2.8), layout="constrained")
panels = dict(zip(("val_accuracy", "val_data_loss"), figure.subplots(1, 2), strict=True))
for name in ("no penalty", "regularize"):
    keras.utils.set_random_seed(1)
    backbone = keras.models.clone_model(keras.Model(pretrained.input, pretrained.layers[-2].output))
    backbone.set_weights(pretrained.get_weights()[:-2])
    model = keras.Sequential([backbone, keras.layers.Dense(5)])
    if name == "regularize":
        keras_fbr.regularize(model)
    model.compile("adam", loss, metrics=["accuracy"])
    history = model.fit(
        images[few],
        labels[few] // 2,
        batch_size=20,
        epochs=options.epochs,
        validation_data=validation,
        callbacks=[keras_fbr.PenaltyLogger()],
        verbose=0,
    ).history
    print(f"{name}: validation accuracy {history['val_accuracy'][-1]:.1%}")
    for curve, axes in panels.items():
        axes.plot(range(1, options.epochs + 1), history[curve], label=name)
        axes.set(title=curve, xlabel="epoch")
panels["val_accuracy"].legend(frameon=False)
figure.savefig(options.picture, dpi=90)
