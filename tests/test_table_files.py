"""Label tables and the CSV files of bags, as users save them."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

from skmil.io import read_folder

IDS = ["007", "7", "é"]
LABELS = pd.DataFrame({"slide": IDS, "y": [0.5, 1.5, 2.5]})
TEXT = "slide,y\n007,0.5\n7,1.5\né,2.5\n"
SEMICOLON_TEXT = TEXT.replace(",", ";")


@pytest.fixture
def directory(tmp_path):
    for index, name in enumerate(IDS):
        np.save(tmp_path / f"{name}.npy", np.full((index + 1, 2), index))
    return tmp_path


def assert_labels_are_read(directory, path, **arguments):
    bags, y = read_folder(directory, path, target="numeric", **arguments)
    assert (bags.ids.tolist(), bags.sizes.tolist()) == (IDS, [1, 2, 3])
    assert y.tolist() == LABELS["y"].tolist()


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".csv.zip", ".tsv", ".tsv.gz"])
def test_the_suffix_selects_the_format(directory, suffix, index):
    path = directory / f"labels{suffix}"
    LABELS.to_csv(path, index=index, sep="\t" if "tsv" in suffix else ",")
    assert_labels_are_read(directory, path)


@pytest.mark.parametrize("offset", [0, 2])
def test_an_excel_label_file(directory, offset):
    pytest.importorskip("openpyxl")
    path = directory / "labels.xlsx"
    LABELS.to_excel(path, index=False, startrow=offset, startcol=offset)
    assert_labels_are_read(directory, path)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (TEXT.removeprefix("slide"), {}),
        (TEXT.removeprefix("slide"), {"table_options": {"index_col": 0}}),
        (TEXT, {"table_options": {"index_col": "slide"}}),
        (TEXT, {"table_options": {"sep": None, "engine": "python"}}),
        (",age,y\n007,1,0.5\n7,2,1.5\né,3,2.5\n", {"label": "y"}),
        ("\n\n" + TEXT, {}),
        (",\n\n,\n" + TEXT, {}),
        (",\r\n" + TEXT, {"bag_id": "slide", "label": "y"}),
    ],
)
def test_unnamed_ids_and_leading_empty_rows(directory, text, arguments):
    (directory / "labels.csv").write_bytes(text.encode())
    assert_labels_are_read(directory, directory / "labels.csv", **arguments)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TEXT, {"encoding": "cp1252"}),
        (TEXT, {"encoding": "utf-16"}),
        (SEMICOLON_TEXT, {"sep": ";"}),
        (SEMICOLON_TEXT.replace(".", ","), {"sep": ";", "decimal": ","}),
        ('slide,y\n007,"0,5"\n7,"1,5"\né,"2,5"\n', {"decimal": ","}),
        (TEXT.replace("0.5", '"0,000.5"'), {"thousands": ","}),
        ("sep=;\n" + SEMICOLON_TEXT, {"sep": ";", "skiprows": 1}),
        ("Cohort, 2024\n" + TEXT, {"skiprows": 1}),
        ("slide;age, years;y\n007;1;0.5\n7;2;1.5\né;3;2.5\n", {"sep": ";"}),
        (TEXT.removeprefix("slide,y\n"), {"header": None, "names": ["slide", "y"]}),
    ],
)
def test_an_error_names_the_options_that_read_a_label_file(directory, text, options):
    path = directory / "labels.csv"
    path.write_text(text, encoding=options.get("encoding", "utf-8"))
    for columns in {}, {"bag_id": "slide", "label": "y"}:
        with pytest.raises(ValueError, match="table_options") as caught:
            read_folder(directory, path, target="numeric", **columns)
        assert all(f'"{option}"' in str(caught.value) for option in options)
    assert_labels_are_read(directory, path, table_options=options, **columns)


def test_table_options_need_a_file(directory):
    with pytest.raises(ValueError, match="table_options requires"):
        read_folder(directory, LABELS, table_options={"sep": ";"})


def test_a_table_file_without_pandas(directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        read_folder(directory, directory / "labels.csv")


def test_a_cohort_without_labels(directory):
    table = pd.DataFrame({"patient": ["p", "q", "p"], "slide": IDS})
    for arguments in {}, {"bag_id": "patient"}:
        bags, y = read_folder(directory, table, slide="slide", **arguments)
        assert (bags.ids.tolist(), bags.sizes.tolist(), y) == (["p", "q"], [4, 2], None)
    bags, y = read_folder(directory, table, bag_id="slide", groups="patient")
    assert (bags.groups.tolist(), y) == (["p", "q", "p"], None)
    assert read_folder(directory, table, bag_id="slide", label=[])[1] is None
    with pytest.raises(ValueError, match="Pass bag_id"):
        read_folder(directory, table[["slide", "patient"]], slide="slide")
    with pytest.raises(ValueError, match="both 'p' and 'P'"):
        read_folder(directory, table.assign(patient=list("pqP")), slide="slide")


@pytest.mark.parametrize("target", ["classes", "numeric", "multilabel"])
@pytest.mark.parametrize("marker", ["", "NA", "[Not Available]", "'--"])
def test_bags_with_a_missing_label_can_be_skipped(directory, marker, target):
    path = directory / "labels.csv"
    path.write_text(f"slide,y\n007,1\n7,{marker}\né,0\n", encoding="utf-8")
    with pytest.raises(ValueError, match=r"missing: \['7'\]. Pass unmatched=\"warn\""):
        read_folder(directory, path, target=target)
    with pytest.warns(UserWarning, match=r"missing: \['7'\]"):
        bags, y = read_folder(directory, path, target=target, unmatched="warn")
    assert (bags.sizes.tolist(), np.ravel(y).tolist()) == ([1, 3], [1, 0])


def test_a_patient_with_a_partly_missing_label_is_refused(directory):
    table = pd.DataFrame({"patient": list("ppq"), "slide": IDS, "y": [1, None, 0]})
    arguments = {"bag_id": "patient", "label": "y", "slide": "slide"}
    with pytest.raises(ValueError, match="no value in a row of bag 'p'"):
        read_folder(directory, table, unmatched="warn", **arguments)


@pytest.mark.parametrize("matched", [{}, {"7": 1}])
def test_many_unmatched_ids_are_counted(directory, matched):
    with pytest.raises(ValueError, match=r"'s4'\] \(the first 5 of 5000\)") as caught:
        read_folder(directory, {f"s{n}": 0 for n in range(5000)} | matched)
    assert len(str(caught.value)) < 300


def read_bag(directory, text, options=None):
    (directory / "a.csv").write_bytes(text.encode())
    return read_folder(directory, csv_options=options)[0]


@pytest.mark.parametrize(
    "text",
    [
        "0.1,1\n1,0\n",
        '\ufeff"0.1", "1"\r\n\r\n"1","0"',
        ",,\n0.1,1,\n,,\n1,0,\n",
    ],
)
def test_a_bag_file_needs_no_options(tmp_path, text):
    assert read_bag(tmp_path, text)[0].tolist() == [[0.1, 1], [1, 0]]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("0,1\n1,0\n", {"header": None}),
        ("0,1\n0,1\n1,0\n", {"header": 0}),
        ("1,2\n0,1\n1,0\n", {"header": 0}),
        ("u,v\n0,1\n1,0\n", {"header": 0}),
        (",0,1\n0,0,1\n1,1,0\n", {"header": 0, "index_col": 0}),
        ("# note\n0,1\n0,1\n1,0\n", {"header": 0, "comment": "#"}),
        ("0;1\n1;0\n", {"header": None, "sep": ";"}),
        ("0\t1\n1\t0\n", {"header": None, "sep": "\t"}),
        ("0,0;1,0\n1,0;0,0\n", {"header": None, "sep": ";", "decimal": ","}),
    ],
)
def test_an_error_names_the_options_that_read_a_bag_file(tmp_path, text, options):
    with pytest.raises(ValueError, match="csv_options") as caught:
        read_bag(tmp_path, text)
    assert all(f'"{option}"' in str(caught.value) for option in options)
    assert read_bag(tmp_path, text, options)[0].tolist() == [[0, 1], [1, 0]]


def test_a_row_index_is_no_feature(tmp_path):
    with pytest.raises(ValueError, match='"index_col": 0'):
        read_bag(tmp_path, ",u,v\n0,5,6\n", {"header": 0})


def test_empty_cells_are_read_only_on_request(tmp_path):
    with pytest.raises(ValueError, match=r"Row 1, column 1 .* is empty"):
        read_bag(tmp_path, "5,6\n7\n")
    for text, options in ("5,6\n7,\n", {"na_values": [""]}), ("5,6\n7,nan\n", None):
        assert_equal(read_bag(tmp_path, text, options)[0], [[5, 6], [7, np.nan]])


def test_the_headers_of_bag_files_must_agree(tmp_path):
    (tmp_path / "b.csv").write_text("u,v\n3,4\n")
    bags = read_bag(tmp_path, "u,v\n1,2\n", {"header": 0})
    assert bags.feature_names.tolist() == ["u", "v"]
    with pytest.raises(ValueError, match=r"header of b\.csv.*differs"):
        read_bag(tmp_path, "v,u\n2,1\n", {"header": 0})


@pytest.mark.parametrize(("header", "row"), [("", None), ("u,v\n", 0)])
def test_an_empty_bag_file_can_be_skipped(tmp_path, header, row):
    (tmp_path / "a.csv").write_text(header)
    (tmp_path / "b.csv").write_text(header + "5,6\n")
    bags, _ = read_folder(tmp_path, skip_empty=True, csv_options={"header": row})
    assert bags.ids.tolist() == ["b"]
