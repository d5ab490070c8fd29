"""Train with FBR and GID on one device, on several, or on several machines, to the same weights.

python examples/distributed.py model.keras                # one device
python examples/distributed.py model.keras --replicas 2   # MirroredStrategy
TF_CONFIG=... python examples/distributed.py model.keras  # on each of several workers
"""

import argparse
import os

import keras
import tensorflow as tf

import keras_fbr
from keras_fbr.experiments import fashion_sample

BATCH = 50  # Over all replicas.

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("out", help="the .keras file to write")
parser.add_argument("--replicas", type=int, help="split the CPU into this many devices")
parser.add_argument("--steps", type=int, default=100)
options = parser.parse_args()

several_workers = "TF_CONFIG" in os.environ
if several_workers:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
elif options.replicas:
    # With GPUs, `MirroredStrategy()` alone takes them all.
    parts = [tf.config.LogicalDeviceConfiguration()] * options.replicas
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))
else:
    strategy = tf.distribute.get_strategy()

keras.utils.set_random_seed(0)
with strategy.scope():
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            keras.layers.Conv2D(8, 7, 2, activation="relu"),
            keras_fbr.GID(),
            keras.layers.Flatten(),
            keras.layers.Dense(10),
        ]
    )
    keras_fbr.regularize(model, keras_fbr.FBR(0.1, 0.01), initialize=True, verbose=False)
    optimizer = keras.optimizers.SGD(0.05, momentum=0.9)
    optimizer.build(model.trainable_weights)
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))

train, (images, labels), _ = fashion_sample()
batches = tf.data.Dataset.from_tensor_slices(train).repeat().batch(BATCH)
batches = batches.take(options.steps)


def step(images, labels):
    with tf.GradientTape() as tape:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels, model(images, training=True)
        )
        # Replicas' gradients are summed, so each takes its share of both terms.
        loss = tf.nn.compute_average_loss(losses, global_batch_size=BATCH)
        loss += tf.nn.scale_regularization_loss(tf.add_n(model.losses))
    optimizer.apply(tape.gradient(loss, model.trainable_weights))


if several_workers:  # Keras 3's `fit` fails on more than one worker.
    run = tf.function(lambda batch: strategy.run(step, batch))
    for batch in strategy.experimental_distribute_dataset(batches):
        run(batch)
else:
    model.fit(batches, shuffle=False, verbose=0)

served = keras_fbr.for_export(model)  # Outside the scope, so it lives on one device.
accuracy = (served.predict_on_batch(images).argmax(1) == labels).mean()
print(f"Replicas: {strategy.num_replicas_in_sync}. Validation accuracy: {accuracy:.1%}")
if not several_workers or strategy.cluster_resolver.task_id == 0:
    served.save(options.out)
