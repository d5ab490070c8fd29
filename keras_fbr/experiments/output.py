"""The output folder: it belongs to one set of settings, and its files are whole or absent."""

import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
SETTINGS, ARMS = "settings.json", "model or arms"


class OutputFolder:
    """Makes each file once, so that running a comparison again resumes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Other programs have a file of that name too.
        ours = (path / SETTINGS).is_file() and b'"format_version"' in (path / SETTINGS).read_bytes()
        if path.exists() and not ours and (not path.is_dir() or any(path.glob("[!.]*"))):
            raise ValueError(f"'{path}' exists and holds no comparison. Choose another `out`.")

    def arm_names(self) -> list[str]:
        """Return the arms of the comparison that was begun here, if one was."""
        stored = self.json(SETTINGS, dict) if (self.path / SETTINGS).exists() else {}
        return [arm["name"] for arm in stored.get(ARMS, [])]

    def claim(self, settings: dict[str, Any]) -> None:
        """Record the settings, or check that they are those of the runs already here."""
        wanted = json.loads(json.dumps({"format_version": FORMAT_VERSION} | settings))
        stored = self.json(SETTINGS, lambda: wanted)
        is_finished = (self.path / "results.json").exists()
        for old, new in zip(stored.get(ARMS, []), wanted.get(ARMS, []), strict=False):
            # Version 0.1.0's digest is of configs in another form. The other checks still hold.
            # It also lowered batch norm's momentum, so its runs must not be mixed with new ones.
            if old.pop("layers", None) and (is_finished or not new["slow_norms"]):
                old |= {key: new[key] for key in ("configs", "slow_norms")}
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

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        """Return a file's path, after calling `write` if it does not exist yet."""
        path = self.path / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
                write(Path(folder, path.name))
                Path(folder, path.name).replace(path)
        return path

    def json(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return a JSON file's content, after calling `compute` if it does not exist yet."""

        def write(path: Path) -> None:
            text = json.dumps(_without_nan(compute()), indent=1, ensure_ascii=False)
            path.write_text(text + "\n", "utf-8", errors="backslashreplace")

        path = self.file(name, write)
        try:
            return json.loads(path.read_text("utf-8"))
        except ValueError as error:
            raise ValueError(f"'{path}' is damaged. Delete it to make it again.") from error


def _without_nan(value: Any) -> Any:
    """Replace the numbers that JSON lacks with null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
