"""Read a CSV file as programs and spreadsheets save it, and find its column of image names."""

import collections
import csv
import io
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

import charset_normalizer

from keras_fbr.data.files import IMAGE_SUFFIXES, File, normalize_accents

DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
LARGEST_TABLE, ROWS_TO_GUESS_FROM = 2**28, 2000
IMAGE_TITLE = re.compile(r"id|file|image|img|name|path|photo", re.IGNORECASE)
# In order of preference.
LABEL_TITLES = ("label", "labels", "class", "classname", "category", "target")

Row = tuple[int, list[str]]  # A row's line number, and its cells.


class ImageIndex:
    """Finds an image by its name, with or without its extension, folders and leading zeros."""

    def __init__(self, images: list[File]) -> None:
        self._by_ending = collections.defaultdict(list)
        for image in images:
            for ending in _endings(image.parts):
                self._by_ending[ending].append(image)

    def find(self, cell: str) -> list[File]:
        """Return the images whose paths share the longest ending with the cell."""
        found = (self._by_ending.get(ending) for ending in _endings(path_parts(cell)))
        return next(filter(None, found), [])


@dataclass(frozen=True)
class Sheet:
    """The header's titles, which may be blank, the rows below it, and the images' column."""

    file: File
    titles: list[str]
    rows: list[Row]
    image_column: int


def read_sheet(file: File, index: ImageIndex) -> Sheet | None:
    """Read a table with the delimiter that gives the best column of image names, if any does."""
    if len(content := file.read_bytes()) > LARGEST_TABLE:
        raise ValueError(f"'{file.name}' is larger than the limit of {LARGEST_TABLE:,} bytes.")
    guess = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=ENCODINGS).best()
    text = normalize_accents(str(guess or "")).lstrip("\ufeff")
    start, scores = "\n".join(text.splitlines()[:ROWS_TO_GUESS_FROM]), {}
    for delimiter in DELIMITERS:
        columns = list(zip(*(cells for _, cells in _rows(start, delimiter)), strict=True))
        for column, cells in enumerate(columns):
            if named := [cell for cell in cells if index.find(cell)]:
                scores[delimiter, column] = len(columns) > 1, *_likeness_to_names(cells, named)
    if not scores:
        return None
    delimiter, column = max(scores, key=scores.__getitem__)
    rows = _rows(text, delimiter)
    first = next(n for n, (_, cells) in enumerate(rows) if index.find(cells[column]))
    # Above the first image that exists there may be a title, the header, and missing images.
    above = [n for n in range(first) if sum(map(bool, rows[n][1])) > 1]
    titled = [n for n in above if titled_column(rows[n][1], LABEL_TITLES) is not None]
    if not above:
        return Sheet(file, [""] * len(rows[0][1]), rows[first:], column)
    header = (titled or above)[0]
    return Sheet(file, rows[header][1], rows[header + 1 :], column)


def titled_column(titles: list[str], wanted: Sequence[str]) -> int | None:
    own, wanted = ([re.sub(r"[\W_]", "", x.lower()) for x in each] for each in (titles, wanted))
    return next((own.index(title) for title in wanted if title in own), None)


def path_parts(cell: str) -> tuple[str, ...]:
    return tuple(re.split(r"[/\\]", cell))


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error:
        return []
    width = max((len(cells) for _, cells in rows), default=0)
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows if any(cells)]


def _likeness_to_names(cells: tuple[str, ...], named: list[str]) -> tuple[int, ...]:
    """Score a column as names of images, since labels and row numbers may match some files too."""
    is_varied = 2 * len(set(named)) > len(named)
    has_title = any(IMAGE_TITLE.search(cell) for cell in cells[: cells.index(named[0])])
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    is_counter = len(numbers) > 1 and all(b - a == 1 for a, b in itertools.pairwise(numbers))
    words = sum(not cell.isdecimal() for cell in set(named))
    return is_varied, words, has_title, not is_counter, len(set(named))


def _endings(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
    stem, suffix = os.path.splitext(name := parts[-1].casefold())
    stem = stem if suffix in IMAGE_SUFFIXES else name
    stem = (stem.lstrip("0") or "0") if stem.isdecimal() else stem
    return [(*parts[start:-1], stem) for start in range(len(parts))]
