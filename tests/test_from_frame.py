import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_same_bags
from numpy.testing import assert_array_equal

from skmil.io import from_frame

COLUMNS = {
    "slide": ["007", "7", "007", "é", "7"],
    "area": [1.0, 2.0, 3.0, 4.0, 5.0],
    "nuclei": [10, 20, 30, 40, 50],
    "diagnosis": ["a", "b", "a", "b", "b"],
}
CSV = "slide,area,diagnosis\ns1,1.5,adénome\ns2,2.5,normal\ns1,3.5,adénome\n"


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table])
def make(request):
    return lambda **changes: request.param(COLUMNS | changes)


def read(frame, **arguments):
    return from_frame(frame, **{"bag_id": "slide", "label": "diagnosis"} | arguments)


def test_shuffled_rows_are_grouped_by_id(make):
    bags, y = read(make())
    assert bags.ids.tolist() == ["007", "7", "é"]
    assert [bag.tolist() for bag in bags] == [
        [[1, 10], [3, 30]],
        [[2, 20], [5, 50]],
        [[4, 40]],
    ]
    assert y.tolist() == ["a", "b", "b"]
    assert bags.feature_names.tolist() == ["area", "nuclei"]


def test_side_columns_are_no_features(make):
    frame = make(
        age=[60, 70, 60, 80, 70],
        patient=list("pppqp"),
        tumour=[1, 0, None, 0, 0],
        x=range(5),
        y=range(5, 10),
        note=list("vwxyz"),
    )
    bags, _ = read(
        frame,
        covariates="age",
        groups="patient",
        instance_label="tumour",
        coordinates=("x", "y"),
        ignore="note",
    )
    assert bags.shape == (3, 2)
    assert bags.covariates.tolist() == [[60], [70], [80]]
    assert bags.groups.tolist() == list("ppq")
    assert bags.instance_labels[0].tolist() == [1, -1]
    assert bags.coordinates[1].tolist() == [[1, 6], [4, 9]]


@pytest.mark.parametrize(
    ("changes", "arguments"),
    [
        ({"diagnosis": ["a; b", "b", "b;a;", " b ", "b"]}, {}),
        (
            {
                "diagnosis": [
                    '["a", "b"]',
                    "b",
                    "['a' 'b']",
                    "frozenset({'b'})",
                    "('b',)",
                ]
            },
            {},
        ),
        ({"diagnosis": ["a|b", "b", "a|b", "b", "b"]}, {"separator": "|"}),
        ({"diagnosis": [["a", "b"], ["b"], ["b", "a"], ["b"], ["b"]]}, {}),
        ({"diagnosis": ["['a', 'b']", "['b']", "['a', 'b']", "['b']", "['b']"]}, {}),
        (
            {"a": [1, 0, 1, 0, 0], "b": ["TRUE", "true", "yes", "1", "True"]},
            {"label": ["b", "a"], "ignore": "diagnosis"},
        ),
    ],
)
def test_every_spelling_of_candidates(make, changes, arguments):
    bags, y = read(make(**changes), **arguments)
    assert y.to_dict("list") == {"a": [True, False, False], "b": [True] * 3}
    assert y.columns.tolist() == ["a", "b"]
    assert bags.shape == (3, 2)


def test_printed_lists_of_numbers(make):
    _, y = read(make(diagnosis=["[0, 10]", "[2]", "[10 0]", "{2, 10}", "[2]"]))
    assert y.sum().to_dict() == {0: 1, 2: 2, 10: 2}


def test_wholly_empty_rows_are_dropped(make):
    large = 2**60 + 1
    columns = COLUMNS | {
        "slide": [1, large, 1, large + 1, large],
        "diagnosis": [0, 1, 0, 1, 1],
    }
    spaced = {name: [None, *values, None] for name, values in columns.items()}
    if isinstance(make(), pd.DataFrame):
        spaced["slide"] = pd.array(spaced["slide"], dtype="Int64")
    bags, y = read(make(**spaced))
    assert_same_bags(bags, read(make(**columns))[0])
    assert_array_equal(y, np.array([0, 1, 1]), strict=True)


def test_ids_of_any_type():
    days = pd.to_datetime(["2020-01-02", "2020-01-01"] * 2 + ["2020-01-03"])
    for ids in days, [7, "7", 7, "7", (1, 2)], pd.Categorical(list("xyxyz")):
        bags, _ = from_frame(
            pd.DataFrame(COLUMNS | {"slide": ids}), "slide", ignore="diagnosis"
        )
        assert bags.sizes.tolist() == [2, 2, 1]
        assert list(bags.ids) == [ids[0], ids[1], ids[4]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"area": ["1", "2,5", "3", "4", "5"]},
            "Column 'area' holds text: '2,5' in bag '7'",
        ),
        ({"area": [[1.0, 2.0]] * 5}, "'area' holds tuple values, as in bag '007'"),
        ({"slide": ["a", None, "a", "b", "b"]}, "'slide' is missing in row 1"),
        ({"slide": ["a", "b", " ", "b", "b"]}, "'slide' is missing in row 2"),
        ({"slide": ["a", "b", "a ", "b", "b"]}, "both 'a' and 'a '"),
        ({"diagnosis": list("ababa")}, "'diagnosis'.*bag '7' has both 'b' and 'a'"),
        ({"diagnosis": [0, 1, 1, 1, 1]}, "'diagnosis'.*bag '007' has both 0 and 1"),
        ({"diagnosis": ["a", "b", "a", None, "b"]}, "no label in a row of bag 'é'"),
        ({"diagnosis": ["a", "b", "a", ";", "b"]}, "no label in a row of bag 'é'"),
        ({"diagnosis": list("abaBb")}, r"'b' \(bag '7'\) and 'B' \(bag 'é'\)"),
        ({"diagnosis": ["a", "b", "a", "a, b", "b"]}, "Pass separator=','"),
    ],
)
def test_faults_name_the_column_and_the_bag(make, changes, message):
    with pytest.raises(ValueError, match=message):
        read(make(**changes))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bag_id": "Slide"}, "no column 'Slide'; it has .'slide'"),
        (
            {"covariates": "area"},
            "'area' must have one value for each bag, but bag '007'",
        ),
        ({"features": ["area", "diagnosis"]}, "cannot also be a feature"),
        ({"label": ["area", "diagnosis"]}, "must hold 1 or 0"),
        ({"ignore": ["area", "nuclei"]}, "no column left"),
    ],
)
def test_bad_arguments(make, arguments, message):
    with pytest.raises(ValueError, match=message):
        read(make(), **arguments)


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV + ",,\n\n",
        CSV.replace("\n", ",\n"),
        CSV.replace("3.5,adénome", '"3.5", ade\u0301nome\u00a0'),
        ",slide,area,diagnosis\n0,s1,1.5,adénome\n1,s2,2.5,normal\n0,s1,3.5,adénome\n",
    ],
)
def test_files_as_people_save_them(read_csv, text):
    bags, y = read(read_csv(io.BytesIO(text.encode())))
    assert_same_bags(bags, read(pd.read_csv(io.StringIO(CSV)))[0])
    assert y.tolist() == ["adénome", "normal"]


@pytest.mark.parametrize("write", [list, str, lambda row: str(np.array(row, float))])
def test_one_hot_lists_are_read_as_fit_reads_them(make, write):
    rows = [[1, 0, 1], [0, 1, 0], [1, 0, 1], [0, 0, 1], [0, 1, 0]]
    _, y = read(make(diagnosis=list(map(write, rows))))
    assert y.astype(int).to_dict("list") == {0: [1, 0, 0], 1: [0, 1, 0], 2: [1, 0, 1]}


@pytest.mark.parametrize(
    ("both", "one", "classes"),
    [
        ("[1.0, 2.0]", "[2.0]", [1, 2]),
        ("[np.int64(1), np.int64(2)]", "array([2])", [1, 2]),
        ("{np.str_('a'), np.str_('b')}", "b", ["a", "b"]),
        ("{0, 1}", "{1}", [0, 1]),
    ],
)
def test_printed_numpy_values(make, both, one, classes):
    _, y = read(make(diagnosis=[both, one, both, one, one]))
    assert (y.columns.tolist(), y.sum().tolist()) == (classes, [1, 3])


def test_intervals_are_plain_labels(make):
    bands = ["(0, 10]", "(10, 20]", "(0, 10]", "(20, 30]", "(10, 20]"]
    assert read(make(diagnosis=bands))[1].tolist() == [
        "(0, 10]",
        "(10, 20]",
        "(20, 30]",
    ]


def test_multiple_labels_and_numbers(make):
    expected = {"a": [True, False, False], "b": [True, False, True]}
    _, y = read(make(diagnosis=["a;b", None, "b; a", "b", ""]), target="multilabel")
    assert y.to_dict("list") == expected
    frame = make(b=[1, 0, 1, 1, 0], a=[1, 0, 1, 0, 0])
    _, y = read(frame, label=["b", "a"], ignore="diagnosis", target="multilabel")
    assert y.to_dict("list") == expected
    assert y.columns.tolist() == ["b", "a"]
    _, y = read(make(diagnosis=[1, 2, 1, 3, 2]), target="numeric")
    assert_array_equal(y, np.array([1.0, 2, 3]), strict=True)


def test_a_gap_in_one_indicator_column_is_not_read_as_a_list_of_labels(make):
    with pytest.raises(ValueError, match=r"must hold 1 or 0.*bag 'é'"):
        read(make(diagnosis=[1, 0, 1, None, 0]), target="multilabel")


@pytest.mark.parametrize("marker", ["[Not Available]", "'--"])
def test_tcga_markers_are_missing_values(make, marker):
    column = ["a", "b", "a", marker, "b"]
    with pytest.raises(ValueError, match="no label in a row of bag 'é'"):
        read(make(diagnosis=column))
    with pytest.raises(ValueError, match="'patient' has no value in a row of bag 'é'"):
        read(make(patient=column), groups="patient")


def test_groups_that_differ_only_in_case_are_refused(make):
    with pytest.raises(ValueError, match="'patient' has both 'P1' and 'p1'"):
        read(make(patient=["P1", "p1", "P1", "P2", "p1"]), groups="patient")


def test_text_covariates_and_slides(make):
    frame = make(sex=list("MFMFF"), age=[60, 70, 60, 80, 70], cut=list("uvwxv"))
    bags, _ = read(frame, covariates=["age", "sex"], slide="cut")
    assert bags.covariate_names.tolist() == ["age", "sex=F", "sex=M"]
    assert bags.covariates.tolist() == [[60, 0, 1], [70, 1, 0], [80, 1, 0]]
    assert ["".join(slides) for slides in bags.slides] == ["uw", "vv", "x"]
    with pytest.raises(ValueError, match="'6,5' in bag '007' is no number"):
        read(make(age=["6,5", "7", "6,5", "8", "7"]), covariates="age")
    with pytest.raises(ValueError, match="cannot also be a feature or a covariate"):
        read(make(), covariates="diagnosis")


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("code", np.repeat([3, 8], 45), "restates the label"),
        ("is_tumour", np.r_[[0] * 45, [0, 1, 0] * 15], "restates the label"),
        ("code", np.r_[[1] * 3, [0] * 42, [1] * 45], "restates the label"),
        ("patch_id", np.arange(90), "numbers the instances"),
    ],
)
def test_a_column_that_gives_the_label_away(name, values, message):
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.integers(2, size=(90, 50)))
        .add_prefix("bit")
        .assign(slide=np.arange(90) // 3, diagnosis=np.repeat(["a", "b"], 45))
    )
    assert read(frame)[0].shape == (30, 50)
    frame[name] = values
    with pytest.raises(ValueError, match=f"Column '{name}' {message}"):
        read(frame)
    assert read(frame, features=["bit0", name])[0].shape == (30, 2)


def test_a_copy_of_a_numeric_target_is_no_feature():
    dose = np.random.default_rng(0).random(20)
    frame = pd.DataFrame({"slide": range(20), "diagnosis": dose, "copy": dose})
    with pytest.raises(ValueError, match="'copy' restates the label"):
        read(frame, target="numeric")


def test_a_large_table_is_read_like_a_small_one(make):
    many = make(**{name: values * 300 for name, values in COLUMNS.items()})
    bags, y = read(many)
    assert (bags.ids.tolist(), y.tolist()) == (["007", "7", "é"], ["a", "b", "b"])
    assert bags[0].tolist() == [[1, 10], [3, 30]] * 300
