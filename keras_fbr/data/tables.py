"""Labels from CSV files, as programs and spreadsheets save them."""

import collections
import csv
import io
import os
import re
from dataclasses import dataclass

import charset_normalizer

from keras_fbr.arguments import listing
from keras_fbr.data.files import IMAGE_SUFFIXES, File, normal
from keras_fbr.data.folders import Layout
from keras_fbr.data.source import split_named

TABLE_SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
LARGEST_TABLE = 2**28
# In order of preference.
LABEL_TITLES = ("label", "labels", "class", "classname", "category", "target")
SPLIT_TITLES = ("split", "set", "subset", "dataset", "usage")
ROWS_TO_GUESS_FROM = 2000

Row = tuple[int, list[str]]  # Its line, and its cells.


class ImageIndex:
    """Finds an image by its name, with or without its extension, folders and leading zeros."""

    def __init__(self, images: list[File]) -> None:
        self._by_stem = collections.defaultdict(list)
        for image in images:
            self._by_stem[_stem(image.parts[-1])].append(image)

    def find(self, cell: str, split: str | None = None) -> list[File]:
        parts = re.split(r"[/\\]", cell)[::-1]
        found = self._by_stem.get(_stem(parts[0]), [])

        def fit(image: File) -> tuple[int, bool, bool]:
            own = image.parts[::-1]
            folders = len(os.path.commonprefix([own[1:], tuple(parts[1:])]))
            is_exact = parts[0] in (own[0], os.path.splitext(own[0])[0])
            return folders, _folder_split(image) == (split or "train"), is_exact

        best = max(map(fit, found), default=None) if len(found) > 1 else None
        return [image for image in found if best is None or fit(image) == best]


@dataclass(frozen=True)
class Table:
    """The rows from the first that names an image, the header above them, and that column."""

    file: File
    titles: list[str]
    rows: list[Row]
    image_column: int

    def column(self, titles: tuple[str, ...]) -> int | None:
        own = [re.sub(r"[\W_]", "", title.lower()) for title in self.titles]
        return next((own.index(title) for title in titles if title in own), None)

    def label_column(self) -> int | None:
        """The one that is titled so or, failing that, the only one that could be."""
        named = [cells for _, cells in self.rows if cells[self.image_column]]
        columns = {c for cells in named for c, cell in enumerate(cells) if cell}
        columns -= {self.image_column, self.column(SPLIT_TITLES)}
        if not columns or (titled := self.column(LABEL_TITLES)) in columns:
            return titled if columns else None
        repeating = [c for c in sorted(columns) if len({x[c] for x in named}) < len(named)]
        if len(repeating) != 1:
            titles = listing(repr(self.titles[c] or c + 1) for c in sorted(columns))
            raise ValueError(
                f"Cannot tell which column of '{self.file.name}' holds the classes: {titles}. "
                "Give that column the title `label`."
            )
        return repeating[0]


def find_labels(files: list[File], images: list[File]) -> tuple[Layout, list[str]]:
    """Return the layout that these tables give to the images, and notes on rows left out."""
    index = ImageIndex(images)
    found: dict[File, tuple[str, str]] = {}
    missing, used = [], {}
    for table in filter(None, (_read(file, index) for file in files)):
        own_split = split_named(table.file.parts[-1]) or _folder_split(table.file)
        label_column, split_column = table.label_column(), table.column(SPLIT_TITLES)
        if label_column is None:
            continue
        if (other := used.setdefault(own_split, table.file)) is not table.file:
            raise ValueError(
                f"Both '{other.name}' and '{table.file.name}' label the images. Pass the one to "
                "use as the data."
            )
        for line, cells in table.rows:
            name, label = cells[table.image_column], cells[label_column]
            split = (
                None if split_column is None else split_named(cells[split_column])
            ) or own_split
            where = f"Line {line} of '{table.file.name}'"
            if len(matches := index.find(name, split)) > 1:
                names = listing(f"'{image.name}'" for image in matches)
                raise ValueError(f"{where} names '{name}', which could be {names}. Give its path.")
            if matches and label:
                entry = split or _folder_split(matches[0]) or "train", label
                if (earlier := found.setdefault(matches[0], entry)) != entry:
                    raise ValueError(
                        f"{where} puts '{name}' in {entry[0]} as '{label}', but an earlier line "
                        f"puts it in {earlier[0]} as '{earlier[1]}'. Keep one."
                    )
            elif name and not matches and cells != table.titles:
                missing.append(f"'{name}'")
    layout: Layout = {}
    for image in filter(found.__contains__, images):
        split, label = found[image]
        layout.setdefault(split, {}).setdefault(label, []).append(image)
    layout.pop("unlabelled", None)
    return layout, [f"Left out rows that name no image: {listing(missing)}."] * bool(missing)


def _read(file: File, index: ImageIndex) -> Table | None:
    """The delimiter and the column that name most images are the right ones."""
    if len(content := file.read_bytes()) > LARGEST_TABLE:
        raise ValueError(f"'{file.name}' is larger than the limit of {LARGEST_TABLE:,} bytes.")
    guess = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=ENCODINGS).best()
    text = normal(str(guess or "")).lstrip("\ufeff")
    start = "\n".join(text.splitlines()[:ROWS_TO_GUESS_FROM])
    scores = {
        (delimiter, column): _images_named(cells, index)
        for delimiter in DELIMITERS
        for column, cells in enumerate(zip(*(x for _, x in _rows(start, delimiter)), strict=True))
    }
    if not scores or not max(scores.values())[0]:
        return None
    delimiter, column = max(scores, key=scores.__getitem__)
    rows = _rows(text, delimiter)
    first = next(n for n, (_, cells) in enumerate(rows) if index.find(cells[column]))
    # Above the first image that exists there may be a title, the header, and missing images.
    above = [n for n in range(first) if sum(map(bool, rows[n][1])) > 1]
    titled = [
        n for n in above if Table(file, rows[n][1], [], column).column(LABEL_TITLES) is not None
    ]
    header = (titled or above or [None])[0]
    if header is None:
        return Table(file, [""] * len(rows[0][1]), rows[first:], column)
    return Table(file, rows[header][1], rows[header + 1 :], column)


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error:
        return []
    width = max((len(cells) for _, cells in rows), default=0)
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows if any(cells)]


def _images_named(cells: tuple[str, ...], index: ImageIndex) -> tuple[bool, int, int, bool]:
    """Row numbers may match images too, so names count for more, and so does a title."""
    named = {cell for cell in cells if index.find(cell)}
    return bool(named), sum(not cell.isdigit() for cell in named), len(named), bool(cells[0])


def _stem(name: str) -> str:
    stem, suffix = os.path.splitext(name.casefold())
    stem = stem if suffix in IMAGE_SUFFIXES else name.casefold()
    return stem.lstrip("0") or "0" if stem.isdigit() else stem


def _folder_split(file: File) -> str | None:
    return next(filter(None, map(split_named, reversed(file.parts[:-1]))), None)
