"""The files of a folder or a zip archive, without their clutter, in one order on every system."""

import contextlib
import functools
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from keras_fbr.data.decoding import ImageLike, decode

# Pillow cannot read HEIC. It is listed so that such photographs are reported, and not skipped.
IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
}
CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "icon\r"}
OUTPUT_PREFIX = "keras-fbr-"
LARGEST_MEMBER = 2**31
UTF8_NAMES = 0x800  # The flag of a zip member.


@dataclass(frozen=True, eq=False)
class File:
    """`parts` is the path below the data's root, and `name` what to call the file in a message."""

    parts: tuple[str, ...]
    name: str
    image: ImageLike

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.parts[-1])[1].lower()

    def read_bytes(self) -> bytes:
        return self.image() if callable(self.image) else Path(self.name).read_bytes()

    @functools.cached_property
    def is_image(self) -> bool:
        """Judge by the extension or, for a name without one such as `scan.001`, by the content."""
        if re.fullmatch(r"\.[a-z]\w{0,5}|\.7z", self.suffix):
            return self.suffix in IMAGE_SUFFIXES
        with contextlib.suppress(ValueError, OSError):
            return decode(self.image, side=1).pixels.size > 0
        return False


def list_files(path: Path) -> list[File]:
    """Return the files in a folder and below it, or in a zip archive."""
    files = _in_folder(path, (), frozenset()) if path.is_dir() else _in_archive(path)
    return sorted(files, key=lambda file: file.parts)


def normalize_accents(text: str) -> str:
    """macOS and other systems spell the same accented letter with different code points."""
    return unicodedata.normalize("NFC", text)


def _in_folder(folder: Path, parts: tuple[str, ...], above: frozenset[Path]) -> Iterator[File]:
    if (real := folder.resolve()) in above:  # A link back to a parent.
        return
    for entry in os.scandir(folder):
        below = (*parts, normalize_accents(entry.name))
        if entry.is_dir():
            if not _is_clutter([entry.name, ""]):
                yield from _in_folder(folder / entry.name, below, above | {real})
        elif not _is_clutter([entry.name]) and (entry.is_file() or entry.is_symlink()):
            path = folder / entry.name
            yield File(below, str(path), path)


def _in_archive(path: Path) -> Iterator[File]:
    archive = zipfile.ZipFile(path)

    def read(member: zipfile.ZipInfo) -> bytes:
        if member.file_size > LARGEST_MEMBER:
            raise ValueError(f"it unpacks to more than {LARGEST_MEMBER:,} bytes")
        try:
            return archive.read(member)
        except Exception as error:  # A password, an unknown method and damage each raise another.
            raise ValueError(str(error).replace(repr(member), "").strip()) from error

    for member in archive.infolist():
        name = member.filename
        if not member.flag_bits & UTF8_NAMES:  # macOS writes UTF-8 and does not say so.
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        parts = tuple(part for part in re.split(r"[/\\]", normalize_accents(name)) if part != ".")
        if parts[-1] and not _is_clutter(parts):
            yield File(parts, "/".join([str(path), *parts]), functools.partial(read, member))


def _is_clutter(parts: Iterable[str]) -> bool:
    *folders, _ = parts
    hidden = any(part.startswith(".") or part.lower() in CLUTTER for part in parts)
    return hidden or any(folder.startswith(OUTPUT_PREFIX) for folder in folders)
