"""ARFF files, MATLAB files and folders of features."""

import os

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same_bags
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from skmil._data.tables import object_array
from skmil.io import read_arff, read_folder, read_mat

reads_pt = pytest.mark.skipif(torch.__version__ < "2.10.0", reason="unsafe before 2.10")

TABLES = [np.array([[1.5, 2], [3, 4]]), np.array([[5.0, 6]]), np.array([[7.0, 8]] * 3)]
IDS = ["a", "béta", "c d"]
RELATIONAL = """% A comment
@relation demo
@attribute id {a,béta,'c d'}
@attribute bag relational
  @attribute f1 numeric
  @attribute f2 numeric
@end bag
@attribute class {0,1}
@data
a,"1.5,2\\n3,4",1
béta,"5,6",0
'c d',"7,8\\n7,8\\n7,8",1
"""
FLAT = """@relation demo
@attribute id {a,béta,'c d'}
@attribute conformation {u,v,w,x,y,z}
@attribute f1 numeric
@attribute f2 numeric
@attribute class {0,1}
@data
a,u,1.5,2,1
béta,v,5,6,0
a,w,3,4,1
'c d',x,7,8,1
'c d',y,7,8,1
'c d',z,7,8,1
"""


def assert_read(result, labels=(1, 0, 1)):
    bags, y = result
    np.testing.assert_equal(list(bags), TABLES)
    assert y.tolist() == list(labels)


@pytest.mark.parametrize("text", [RELATIONAL, FLAT])
@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \n\n").rstrip(),
        lambda text: text.replace("@attribute", "@ATTRIBUTE").replace("@data", "@DATA"),
        lambda text: text.replace('"', "'"),
        lambda text: text.replace("'", '"'),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",0\n", ",0 % it's {odd}, isn't it\n"),
        lambda text: text.replace(",0\n", ",0,{1}\n"),
        lambda text: text.replace(" f1 ", ' "f1" ').replace(" bag", " 'the bag'"),
        lambda text: text.replace("{a,béta,'c d'}", "string"),
        lambda text: text.replace("béta,v,5,6,0", "{0 béta, 1 v, 2 5, 3 6}"),
    ],
)
def test_arff_as_people_save_it(tmp_path, text, save):
    (tmp_path / "demo.arff").write_bytes(save(text).encode())
    bags, y = read_arff(tmp_path / "demo.arff")
    assert_read((bags, y))
    assert (bags.ids.tolist(), bags.feature_names.tolist()) == (IDS, ["f1", "f2"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,f1\n", "lacks @data"),
        (FLAT[:-5], "cut short"),
        (FLAT + "{0 a, 1 u, 2 5, 3 6, 4", "sparse row in line 14 is cut short"),
        (FLAT.replace("a,w,3,4,1", "a,w,3,4,0"), "bag 'a' has both 1 and 0"),
        (FLAT.replace("3,4,1", "3,4,?"), "no label in a row of bag 'a'"),
        (FLAT.replace("6,0", "6,2"), "line 9, '2' is not a declared value of 'class'"),
        (FLAT.replace("5,6", "5,six"), "line 9, the numeric attribute 'f2' is 'six'"),
        (RELATIONAL.replace('"5,6"', '""'), "line 11 has an empty bag"),
        (FLAT.replace("1.5,2", "1,5,2"), "not valid ARFF"),
        (RELATIONAL.replace('béta,"', 'a,"'), "repeats a bag id"),
    ],
)
def test_bad_arff(tmp_path, text, message):
    (tmp_path / "bad.arff").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        read_arff(tmp_path / "bad.arff")


def arff(tmp_path, text, **arguments):
    (tmp_path / "demo.arff").write_text(text, encoding="utf-8")
    return read_arff(tmp_path / "demo.arff", **arguments)


@pytest.mark.parametrize("text", [RELATIONAL, FLAT])
def test_arff_escapes_weights_and_unknown_labels(tmp_path, text):
    escaped = text.replace("{0,1}", r"{'<50\%','Crohn\'s'}")
    escaped = escaped.replace(",1\n", ",'Crohn\\'s'\n").replace(",0\n", ",'<50\\%'\n")
    assert_read(arff(tmp_path, escaped), ["Crohn's", "<50%", "Crohn's"])
    assert_read(arff(tmp_path, text.replace(",0\n", ",?\n")), [1, None, 1])
    with pytest.warns(UserWarning, match="gives weights"):
        assert_read(arff(tmp_path, text.replace(",0\n", ",0, {5}\n")))


KEEL = (
    """@relation demo
@attribute id {a, béta, c d}
@attribute outcome{0, 1}
@attribute f1 real [1.5, 7.0]
@attribute f2 integer[2,8]
@attribute unused real [0, 1]
@inputs id, f1, f2
@outputs outcome
@data
a, 1, 1.5, 2, 0.1
a, 1, 3, 4, <null>
béta, 0, 5, 6, 0.3
"""
    + 3 * "c d, 1, 7, 8, 0.4\n"
)


def test_keel(tmp_path):
    bags, y = arff(tmp_path, KEEL)
    assert_read((bags, y))
    assert bags.ids.tolist() == IDS


@pytest.mark.parametrize("text", [RELATIONAL, FLAT])
def test_no_label_of_a_multi_label_arff_is_an_input(tmp_path, text):
    text = text.replace("class {0,1}", "sea {0,1}\n@attribute sky {0,1}")
    text = text.replace(",1\n", ",1,1\n").replace(",0\n", ",0,0\n")
    with pytest.raises(ValueError, match=r"possible labels \['sea', 'sky'\]"):
        arff(tmp_path, text)
    bags, y = arff(tmp_path, text, label="sea")
    assert_read((bags, y))
    assert bags.covariates is None
    bags, y = arff(tmp_path, text, target="multilabel")
    assert y.astype(int).to_dict("list") == {"sea": [1, 0, 1], "sky": [1, 0, 1]}
    assert (bags.shape, bags.covariates) == ((3, 2), None)


def test_arff_covariates_and_numeric_targets(tmp_path):
    text = RELATIONAL.replace("class {0,1}", "sex {F,M}\n@attribute dose real")
    text = text.replace(",1\n", ",F,2\n").replace(",0\n", ",M,?\n")
    bags, y = arff(tmp_path, text, target="numeric")
    assert_array_equal(y, [2, np.nan, 2])
    assert bags.covariate_names.tolist() == ["sex=F", "sex=M"]


@pytest.mark.parametrize("kind", ["numeric", "{0,1}"])
def test_a_flat_arff_does_not_take_a_feature_for_the_id(tmp_path, kind):
    text = (
        f"@relation r\n@attribute first {kind}\n@attribute f numeric\n"
        "@attribute class {a,b}\n@data\n0,1.5,a\n1,2.5,b\n1,3.5,b\n"
    )
    with pytest.raises(ValueError, match=r"'first', holds numbers.*in bag_id"):
        arff(tmp_path, text)
    assert arff(tmp_path, text, bag_id="first")[0].sizes.tolist() == [1, 2]


@pytest.mark.parametrize(("name", "expected"), [("label",) * 2, ("class", "bag.class")])
def test_an_inner_feature_named_like_the_label_is_kept(tmp_path, name, expected):
    bags, y = arff(tmp_path, RELATIONAL.replace("f2", name))
    assert_read((bags, y))
    assert bags.feature_names.tolist() == ["f1", expected]


def test_arff_in_another_encoding(tmp_path):
    (tmp_path / "demo.arff").write_text(FLAT, encoding="cp1252")
    with pytest.raises(ValueError, match='encoding="cp1252"'):
        read_arff(tmp_path / "demo.arff")
    assert read_arff(tmp_path / "demo.arff", encoding="cp1252")[0].ids.tolist() == IDS


def cells(*columns):
    return np.column_stack([object_array(column) for column in columns])


STACKED, BAG_OF_ROW = np.vstack(TABLES), np.array([1, 1, 2, 3, 3, 3])
LAYOUTS = {
    "cell rows": {"data": cells(TABLES, [1, 0, 1])},
    "label column": {
        "data": cells(
            [
                np.c_[t, np.full(len(t), y)]
                for t, y in zip(TABLES, [1, 0, 1], strict=True)
            ],
            [1, 0, 1],
        )
    },
    "cell vector": {"bags": object_array(TABLES), "y": [1, 0, 1]},
    "cell labels": {"bags": object_array(TABLES), "y": object_array([1, 0, 1])},
    "features in rows": {"D": object_array(t.T for t in TABLES), "L": [[1], [0], [1]]},
    "andrews": {
        "features": sparse.csc_array(STACKED),
        "labels": sparse.csc_array([[0, 1.0, 0, 1, 0, 0]]),
        "bag_ids": BAG_OF_ROW,
    },
}


def save_version_7_3(path, variables):
    """Write as MATLAB does: after a header, with axes reversed and cells linked."""

    def write(group, name, value):
        if sparse.issparse(value):
            node = group.create_group(name)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["data"] = value.data
            node["ir"], node["jc"] = np.uint64(value.indices), np.uint64(value.indptr)
            return node
        kind = np.bytes_("char" if isinstance(value, str) else "double")
        if isinstance(value, str):
            value = np.array(list(map(ord, value)), np.uint16)
        value = np.atleast_2d(value).T
        if value.dtype == object:
            links = [write(refs, str(len(refs)), cell).ref for cell in value.flat]
            value = np.array(links, h5py.ref_dtype).reshape(value.shape)
            kind = np.bytes_("cell")
        node = group.create_dataset(name, data=value)
        node.attrs["MATLAB_class"] = kind
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        refs = file.create_group("#refs#")
        for name, value in variables.items():
            write(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize("save", [savemat, save_version_7_3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_mat_layouts(tmp_path, layout, save):
    save(tmp_path / "demo.mat", LAYOUTS[layout])
    assert_read(read_mat(tmp_path / "demo.mat"))


@pytest.mark.parametrize("save", [savemat, save_version_7_3])
def test_mat_variables_are_chosen_by_name(tmp_path, save):
    path, names = tmp_path / "demo.mat", ["béta", "a", "a"]
    save(path, {"train": cells(TABLES[:2], [1, 0]), "test": cells(TABLES, names)})
    with pytest.raises(ValueError, match="name one set of bags"):
        read_mat(path)
    assert_read(read_mat(path, variables="test"), names)
    with pytest.raises(ValueError, match=r"no variables \['tset'\]"):
        read_mat(path, variables="tset")


def test_mat_ids_stay_exact(tmp_path):
    savemat(tmp_path / "a.mat", LAYOUTS["andrews"] | {"bag_ids": BAG_OF_ROW + 2**60})
    bags, y = read_mat(tmp_path / "a.mat")
    assert_read((bags, y))
    assert bags.ids.tolist() == [2**60 + 1, 2**60 + 2, 2**60 + 3]


def test_the_orientation_of_equal_bags_can_be_named(tmp_path):
    cube = np.random.default_rng(0).normal(size=(4, 3, 5))
    savemat(tmp_path / "a.mat", {"D": object_array(cube), "L": [0.5, 1, 2, 3]})
    bags, y = read_mat(tmp_path / "a.mat", features_in="rows", target="numeric")
    assert_array_equal(list(bags), cube.transpose(0, 2, 1))
    assert y.tolist() == [0.5, 1, 2, 3]


def test_a_mat_matrix_of_true_labels(tmp_path):
    marks = [[1, -1, 1], [-1, -1, 1]]
    savemat(tmp_path / "a.mat", {"bags": object_array(TABLES), "targets": marks})
    _, y = read_mat(tmp_path / "a.mat", target="multilabel")
    assert y.astype(int).to_dict("list") == {1: [1, 0, 1], 2: [0, 0, 1]}


@pytest.mark.parametrize("column", [0, 2])
def test_a_label_column_that_is_wrong_in_one_bag_is_no_feature(tmp_path, column):
    cube, y = np.random.default_rng(0).normal(size=(20, 4, 2)), np.arange(20) % 2
    marks = np.r_[1, y[1:]]
    tables = np.insert(cube, column, marks[:, None], axis=2)
    savemat(tmp_path / "a.mat", {"data": cells(tables, y)})
    with pytest.warns(UserWarning, match=rf"columns \[{column}\].*left out"):
        assert_array_equal(list(read_mat(tmp_path / "a.mat")[0]), cube)


def test_prtools(tmp_path):
    dataset = {
        "data": STACKED,
        "nlab": [2, 2, 1, 2, 2, 2],
        "lablist": object_array([np.array(["neg", "positive"])]),
        "ident": {"milbag": np.array(["a", "bbb", "cc"])[BAG_OF_ROW - 1]},
    }
    savemat(tmp_path / "demo.mat", {"x": dataset})
    bags, y = read_mat(tmp_path / "demo.mat")
    assert_read((bags, y), ["positive", "neg", "positive"])
    assert bags.ids.tolist() == ["a", "bbb", "cc"]


def test_a_column_of_instance_labels_is_no_feature(tmp_path):
    marks = [[0, 1], [0], [1, 0, 0]]
    savemat(
        tmp_path / "demo.mat",
        {
            "data": cells(
                map(np.column_stack, zip(TABLES, marks, strict=True)), [1, -1, 1]
            )
        },
    )
    bags, y = read_mat(tmp_path / "demo.mat")
    assert_read((bags, y), [1, -1, 1])
    assert [labels.tolist() for labels in bags.instance_labels] == marks


def test_the_mipl_layout(tmp_path):
    savemat(
        tmp_path / "demo.mat", {"data": cells(TABLES, [[1, 3], [2], [3, 2]], [3, 2, 2])}
    )
    assert_read(read_mat(tmp_path / "demo.mat", labels="true"), [3, 2, 2])
    candidates = read_mat(tmp_path / "demo.mat")[1].astype(int)
    assert candidates.to_dict("list") == {1: [1, 0, 0], 2: [0, 1, 1], 3: [1, 0, 1]}


def test_bad_mat(tmp_path):
    path = tmp_path / "bad.mat"
    savemat(path, {"trainIndex": np.arange(5)})
    with pytest.raises(
        ValueError, match=r"holds: trainIndex \(int64, shape \(1, 5\)\)"
    ):
        read_mat(path)
    damaged = [path.read_bytes()[:-20], b"", b"not MATLAB" * 30]
    savemat(path, LAYOUTS["cell rows"], do_compression=True)
    damaged.append(path.read_bytes()[:150] + b"12345" + path.read_bytes()[155:])
    save_version_7_3(path, LAYOUTS["cell rows"])
    for content in *damaged, path.read_bytes()[:-200]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a whole MATLAB file"):
            read_mat(path)


def write_h5(path, table):
    with h5py.File(path, "w") as file:
        file["features"], file["coords"] = table, 256 * table.astype(int)


WRITERS = {
    ".npy": np.save,
    ".H5": write_h5,
    ".pt": lambda path, table: torch.save(
        torch.tensor(table, requires_grad=True), path
    ),
}


SUFFIXES = [".npy", ".H5", pytest.param(".pt", marks=reads_pt)]


def fill(folder, suffix=".npy", ids=IDS):
    for name, table in zip(ids, TABLES, strict=True):
        WRITERS[suffix](folder / f"{name}{suffix}", table)
    (folder / f"._a{suffix}").write_bytes(b"from a Mac")
    return folder


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_folders(tmp_path, suffix):
    labels = pd.DataFrame({"slide": IDS, "y": [1, 0, 1], "age": [50, 60, 70]})
    bags, y = read_folder(
        fill(tmp_path, suffix),
        labels[::-1],
        bag_id="slide",
        label="y",
        covariates="age",
    )
    assert_read((bags[::-1], y[::-1]))
    assert (bags.ids.tolist(), bags.covariates[0, 0]) == (IDS[::-1], 70)
    if suffix == ".H5":
        assert bags.coordinates[1].tolist() == [[1280, 1536]]


@pytest.mark.parametrize(
    "text",
    [
        "slide,y\n007,1\n7,0\né,1\n",
        '\ufeffslide, y,\r\n\r\n"007.svs", 1,\r\n7.svs,0\r\n,,\r\ne\u0301.svs,1',
    ],
)
def test_labels_from_a_csv_file_or_a_dict(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    fill(tmp_path, ids=["007", "7", "é"])
    assert_read(read_folder(tmp_path, tmp_path / "labels.csv"))
    _, y = read_folder(tmp_path, {"007": {"a", "b"}, 7: "a", "é": "b"})
    assert y.sum().tolist() == [2, 2]


def test_unmatched_files_and_labels_are_named(tmp_path):
    labels = {"a": 1, "ghost": 1, "c d": 0}
    message = r"without a file: \['ghost'\]\. Files without a label: \['béta.npy'\]"
    with pytest.raises(ValueError, match=message):
        read_folder(fill(tmp_path), labels)
    with pytest.warns(UserWarning, match=message):
        bags, y = read_folder(tmp_path, labels, unmatched="warn")
    assert (bags.sizes.tolist(), y.tolist()) == ([2, 3], [1, 0])


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("z.npy", np.ones((2, 5)), "bag 'z' has 5 features"),
        ("z.npy", np.ones((0, 2)), "bag 'z' is empty"),
        ("z.npy", np.ones(2), r"z.npy has shape \(2,\)"),
        ("a.pt", np.ones((2, 2)), "a.npy and a.pt are the same bag"),
    ],
)
def test_bad_files(tmp_path, name, table, message):
    WRITERS[name[1:]](fill(tmp_path) / name, table)
    with pytest.raises(ValueError, match=message):
        read_folder(tmp_path)


@pytest.mark.parametrize("suffix", [SUFFIXES[0], SUFFIXES[2]])
def test_no_pickle_is_executed(tmp_path, suffix):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    if suffix == ".pt":
        torch.save(MakesAFolder(), tmp_path / "a.pt")
    else:
        np.save(tmp_path / "a.npy", np.array([[MakesAFolder()]]))
    with pytest.raises(ValueError, match=f"a{suffix} cannot be read"):
        read_folder(tmp_path)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_larger_files_are_read_whole(tmp_path, suffix):
    table = np.arange(4000.0).reshape(-1, 2)
    WRITERS[suffix](fill(tmp_path, suffix) / f"z{suffix}", table)
    assert_array_equal(read_folder(tmp_path)[0][-1], table)


def test_a_large_folder_goes_to_a_file(tmp_path, working_memory):
    in_memory, _ = read_folder(fill(tmp_path))
    working_memory(1e-5)
    on_disk, _ = read_folder(tmp_path)
    assert_array_equal(
        [in_memory.is_file_backed, on_disk.is_file_backed], [False, True]
    )
    assert_same_bags(on_disk, in_memory)
