import gc
import os

from hypothesis import Phase, settings

from benchmarks import runtimes  # noqa: F401  (It switches their telemetry off.)
from keras_fbr import reuse

# Tests make few calls at many shapes, so tracing would not pay. tests/green/test_reuse.py tests it.
reuse.CALLS_BEFORE_REUSE = 1000
# tensorflow-datasets would otherwise ask a metadata server where it runs.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=20,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """Start with JAX, which takes a third of the suite's time, so that the rest runs beside it."""
    items.sort(key=lambda item: item.name != "test_core_passes_on[jax]")
    # Otherwise every collection of garbage walks through all that TensorFlow has imported.
    gc.freeze()
    gc.set_threshold(50_000)
