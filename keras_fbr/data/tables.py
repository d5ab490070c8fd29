"""Give images the labels and splits that CSV files list for them."""

import os
from collections.abc import Iterator

from keras_fbr.arguments import listing
from keras_fbr.data.files import File
from keras_fbr.data.folders import Layout
from keras_fbr.data.sheets import (
    LABEL_TITLES,
    ImageIndex,
    Sheet,
    path_parts,
    read_sheet,
    titled_column,
)
from keras_fbr.data.source import split_named

TABLE_SUFFIXES = (".csv", ".tsv")
SPLIT_TITLES = ("split", "set", "subset", "dataset", "usage")


def find_labels(files: list[File], images: list[File]) -> tuple[Layout, list[str]]:
    """Return the layout that these tables give to the images, and notes on rows left out."""
    index, missing = ImageIndex(images), []
    found: dict[File, tuple[str, str]] = {}
    sheets = [sheet for file in files if (sheet := read_sheet(file, index))]
    for sheet, column in _sheets_with_labels(sheets):
        split_column = _split_column(sheet)
        folders = {path_parts(cells[sheet.image_column])[-2:-1] for _, cells in sheet.rows}
        for line, cells in sheet.rows:
            name, where = cells[sheet.image_column], f"Line {line} of '{sheet.file.name}'"
            if (
                sheet.titles[column]
                and not any(sheet.titles[column + 1 :])
                and any(cells[column + 1 :])
            ):
                raise ValueError(f"{where} has more cells than the header. Quote its label.")
            split = _split_of(sheet.file, with_name=True)
            if split_column is not None and cells[split_column]:
                split = split_named(cells[split_column]) or "unlabelled"
            if len(matches := _images_named(name, split, index, folders)) > 1:
                names = listing(f"'{image.name}'" for image in matches)
                raise ValueError(f"{where} names '{name}', which could be {names}. Give its path.")
            # Spaces of other kinds look alike in a spreadsheet, and must not make two classes.
            if matches and (label := " ".join(cells[column].replace("\0", "").split())):
                entry = split or _split_of(matches[0]) or "train", label
                if (earlier := found.setdefault(matches[0], entry)) != entry:
                    raise ValueError(
                        f"{where} puts '{name}' in {entry[0]} as '{entry[1]}', but an earlier line "
                        f"puts it in {earlier[0]} as '{earlier[1]}'. Keep one."
                    )
            elif name and not matches and cells != sheet.titles:
                missing.append(f"'{name}'")
    layout: Layout = {}
    for image in filter(found.__contains__, images):
        split, label = found[image]
        layout.setdefault(split, {}).setdefault(label, []).append(image)
    layout.pop("unlabelled", None)
    return layout, [f"Left out rows that name no image: {listing(missing)}."] if missing else []


def _sheets_with_labels(sheets: list[Sheet]) -> Iterator[tuple[Sheet, int]]:
    """Yield each sheet with its column of labels. The training sheet gives that column's title."""
    splits = {sheet.file: _split_of(sheet.file, with_name=True) or "train" for sheet in sheets}
    used: dict[str, File] = {}
    title = ""
    for sheet in sorted(sheets, key=lambda sheet: splits[sheet.file] != "train"):
        if splits[sheet.file] == "train" or not title:
            column = _label_column(sheet)
        else:
            column = titled_column(sheet.titles, [title, *LABEL_TITLES])
        if column is None:
            continue
        if (other := used.setdefault(splits[sheet.file], sheet.file)) is not sheet.file:
            raise ValueError(
                f"Both '{other.name}' and '{sheet.file.name}' label the images. Pass the one to "
                "use as the data."
            )
        title = title or sheet.titles[column]
        yield sheet, column


def _label_column(sheet: Sheet) -> int | None:
    """Return the column that is titled as labels or, failing that, the only one that could be."""
    if (titled := titled_column(sheet.titles, LABEL_TITLES)) not in (None, sheet.image_column):
        return titled
    rows = [cells for _, cells in sheet.rows if cells[sheet.image_column]]
    filled = {column for cells in rows for column, cell in enumerate(cells) if cell}
    columns = sorted(filled - {sheet.image_column, _split_column(sheet)})
    repeating = [c for c in columns if len({cells[c] for cells in rows}) < len(rows)]
    if columns and len(repeating) != 1:
        titles = listing(repr(sheet.titles[c] or c + 1) for c in columns)
        raise ValueError(
            f"Cannot tell which column of '{sheet.file.name}' holds the classes: {titles}. "
            "Give that column the title `label`."
        )
    return repeating[0] if repeating else None


def _split_column(sheet: Sheet) -> int | None:
    column = titled_column(sheet.titles, SPLIT_TITLES)
    is_real = column is not None and any(split_named(cells[column]) for _, cells in sheet.rows)
    return column if is_real else None


def _images_named(
    name: str, split: str | None, index: ImageIndex, folders: set[tuple[str, ...]]
) -> list[File]:
    """Return the images that best fit a name from the table.

    If the name puts the image in one folder, a file in another of the table's `folders` is no fit.
    """
    found, parts = index.find(name), path_parts(name)
    folder = found[0].parts[-2:-1] if found else ()
    if folder and len(parts) > 1 and folder != parts[-2:-1] and folder in folders:
        return []

    def fit(image: File) -> tuple[bool, bool]:
        own = image.parts[-1]
        return _split_of(image) == (split or "train"), parts[-1] in (own, os.path.splitext(own)[0])

    best = max(map(fit, found), default=None)
    return [image for image in found if fit(image) == best]


def _split_of(file: File, with_name: bool = False) -> str | None:
    names = file.parts if with_name else file.parts[:-1]
    return next(filter(None, map(split_named, reversed(names))), None)
