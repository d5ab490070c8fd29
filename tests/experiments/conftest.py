import numpy as np
import pytest


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="session")
def stripes():
    """Sixty noisy 12×12 images, of horizontal stripes or vertical ones."""
    rng = np.random.default_rng(0)
    labels = np.arange(60) % 2
    rows = np.tile(np.arange(12) % 2, (12, 1))
    images = 150 * np.stack([rows, rows.T])[labels] + rng.integers(100, size=(60, 12, 12))
    return {"x": images.astype("uint8"), "y": labels}
