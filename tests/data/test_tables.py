import shutil
from pathlib import Path

import pytest

from keras_fbr.data import load_data
from tests.data.cases import by_name, make_folder, sizes

ROWS = [(f"{number:04}", "café" if number <= 6 else "tea, green") for number in range(1, 13)]


@pytest.fixture
def clean():
    """The data of class folders, whose images are then moved into one folder."""
    make_folder("classes", {"café": 6, "tea, green": 6})
    Path("data/images").mkdir(parents=True)
    for path, (stem, _) in zip(sorted(Path("classes").glob("*/*")), ROWS, strict=True):
        shutil.copy(path, f"data/images/{stem}.png")
    return load_data("classes")


def write(header, row, encoding="utf-8", path="data/labels.csv", rows=ROWS):
    lines = [
        row.format(s=s, label=label, n=int(s), i=i, r=i + 1)
        for i, (s, label) in enumerate(rows[::-1])
    ]
    Path(path).write_text("\n".join([header, *lines]), encoding)


@pytest.mark.parametrize(
    ("header", "row", "encoding"),
    [
        ("file,label", '{s}.png,"{label}"', "utf-8"),
        ("", '{s}.png, "{label}"', "utf-8-sig"),
        ("sep=;\r\nMy photos;\r\n;\r\nFoto;Sorte\r", "images\\{s}.PNG;{label} \r\n;\r", "cp1252"),
        ("Class\tImage\tweight", "{label}\tC:\\old\\images\\{s}.jpg\t1,5", "utf-16"),
        ("No,image_id,label", '{r},{n},"{label}"', "utf-8"),
        ("", "{label};images/{s}.png", "utf-8"),
        (",id,kind", '{i},{n},"{label}"', "utf-8"),
    ],
)
def test_tables_as_people_save_them_give_the_data_of_class_folders(clean, header, row, encoding):
    write(header, row, encoding)
    for path in ("data", "data/labels.csv", shutil.make_archive("all", "zip", "data")):
        data = load_data(path)
        assert (data.digest, data.class_names, data.notes) == (clean.digest, clean.class_names, [])


@pytest.mark.usefixtures("clean")
def test_a_competitions_tables_label_only_its_training_images():
    Path("data/images").rename("data/train_images")
    shutil.copytree("data/train_images", "data/test_images")
    write("id;label", "{s};{label}", path="data/train.csv")
    write("id;label", "{s};tea", path="data/sample_submission.csv")
    write("id;site", "{s};north", path="data/test.csv")
    found = by_name(load_data("data"))
    assert {path: name for path, (_, name) in found.items()} == {
        f"data/train_images/{stem}.png": label for stem, label in ROWS
    }


@pytest.mark.usefixtures("clean")
def test_a_column_of_splits_is_followed_and_rows_left_out_are_named():
    rows = [(s, f"{label};{'test' if int(s) % 3 == 0 else 'train'}") for s, label in ROWS]
    write("file;class;split", "{s};{label}", rows=[*rows[1:], ("0001", ";train"), ("99", "x;test")])
    data = load_data("data")
    assert sizes(data) == (5, 2, 4)
    assert ["0001.png" in data.notes[0], "'99'" in data.notes[1]] == [True, True]


@pytest.mark.usefixtures("clean")
@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("file;kind;site", "{s};{label};north", "which column.*'kind', 'site'.*`label`"),
        ("file;label\n0012;water", "{s};{label}", "Line 3 .* earlier line .* 'water'"),
        ("file,label", "{s},{label}", "more cells than the header"),
        ("file;label", "x{s};{label}", "no labelled training images"),
    ],
)
def test_ambiguous_tables_are_refused(header, row, message):
    write(header, row)
    with pytest.raises(ValueError, match=message):
        load_data("data")


@pytest.mark.usefixtures("clean")
def test_a_non_breaking_space_makes_no_new_class():
    write("file;label", "{s};{label}", rows=[*ROWS[:-1], ("0012", "tea,\xa0green")])
    assert load_data("data").class_names == ["café", "tea, green"]


@pytest.mark.usefixtures("clean")
def test_a_row_for_another_folder_labels_nothing():
    write("file;label\nlost/0001.png;water", "images/{s}.png;{label}")
    assert load_data("data").notes == ["Left out rows that name no image: 'lost/0001.png'."]
