"""The output folder. It belongs to one set of settings, and never holds a half-written file."""

import json
import math
import os
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_fbr.data.files import OUTPUT_PREFIX
from keras_fbr.data.opening import DataLike

FORMAT_VERSION = 1
SETTINGS = "settings.json"


def output_path(command: str, data: DataLike, out: str | os.PathLike[str] | None) -> Path:
    """Return `out`, or a folder that is named after the command and the data."""
    if not isinstance(data, str | os.PathLike):
        return Path(out or f"{OUTPUT_PREFIX}{command}").expanduser()
    source = Path(data).expanduser().resolve()
    path = Path(out or f"{OUTPUT_PREFIX}{command}-{source.stem.partition(':')[0]}").expanduser()
    inside = source.is_dir() and path.resolve().is_relative_to(source)
    if inside and not path.name.startswith(OUTPUT_PREFIX):
        raise ValueError(f"`out` must lie outside '{data}', or it would be read as a class.")
    return path


class Store:
    """Makes each file once, so that running a command again resumes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Other programs write a settings.json too.
        ours = self.has(SETTINGS) and b'"format_version"' in (path / SETTINGS).read_bytes()
        if path.exists() and not ours and (not path.is_dir() or any(path.glob("[!.]*"))):
            raise ValueError(f"'{path}' exists and holds no run of ours. Choose another `out`.")

    @property
    def scratch(self) -> Path:
        """A folder beside the results, because the system's temporary one may live in memory."""
        return next(path for path in (self.path, *self.path.absolute().parents) if path.is_dir())

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def settings(self) -> dict[str, Any]:
        """Return the settings of the runs that were begun here, if any were."""
        return self.json(SETTINGS, dict) if self.has(SETTINGS) else {}

    def claim(self, settings: Mapping[str, Any]) -> None:
        """Record the settings, or check that they are those of the runs already here."""
        wanted = as_stored({"format_version": FORMAT_VERSION, **settings})
        self.check(self.json(SETTINGS, lambda: wanted), wanted)

    def check(self, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
        if changed := [key for key in wanted if stored.get(key) != wanted[key]]:
            details = [
                f"{key} was {stored.get(key)}, is {wanted[key]}"
                if isinstance(wanted[key], int)
                else f"{key} changed"
                for key in changed
            ]
            raise ValueError(
                f"'{self.path}' holds results from other settings ({'; '.join(details)}). "
                "Choose another `out`, or delete that folder."
            )

    def write(self, name: str, write: Callable[[Path], object]) -> Path:
        """Call `write` on a temporary path, and move the result into place."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
            write(Path(folder, path.name))
            return Path(folder, path.name).replace(path)

    def write_json(self, name: str, value: Any) -> None:
        text = json.dumps(as_stored(value), indent=1, ensure_ascii=False) + "\n"
        self.write(name, lambda path: path.write_text(text, "utf-8", errors="backslashreplace"))

    def write_arrays(self, name: str, arrays: list[np.ndarray]) -> None:
        self.write(name, lambda path: np.savez(path, *arrays))

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        """Return a file's path, after calling `write` if it does not exist yet."""
        return self.path / name if self.has(name) else self.write(name, write)

    def json(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return a JSON file's content, after calling `compute` if it does not exist yet."""
        if not self.has(name):
            self.write_json(name, compute())
        try:
            return json.loads((self.path / name).read_text("utf-8"))
        except ValueError as error:
            raise self._damaged(name) from error

    def arrays(self, name: str) -> list[np.ndarray]:
        try:
            with np.load(self.path / name) as arrays:
                return list(arrays.values())
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise self._damaged(name) from error

    def _damaged(self, name: str) -> ValueError:
        return ValueError(f"'{self.path / name}' is damaged. Delete it to make it again.")


def as_stored(value: Any) -> Any:
    """Return a value as it comes back from JSON, with null for the numbers that JSON lacks."""
    if isinstance(value, dict):
        return {key: as_stored(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_stored(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
