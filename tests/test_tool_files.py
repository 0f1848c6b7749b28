"""What the field's tools write, and the label tables that go with it."""

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same_bags
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse

from skmil import Bags, MILogisticRegression
from skmil.io import from_anndata, read_folder

SLIDES = {f"s{n}": np.arange(3.0 * n).reshape(n, 3) + n / 4 for n in (1, 2, 3)}
CORNERS = {name: (4 * table[:, :2]).astype(int) for name, table in SLIDES.items()}
LABELS = {"s1": 1, "s2": 0, "s3": 1}

reads_pt = pytest.mark.skipif(torch.__version__ < "2.10.0", reason="unsafe before 2.10")


def write_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_npy(folder, arrays=SLIDES):
    folder.mkdir(exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return folder


def assert_slides(result, has_coordinates=False):
    bags, y = result
    assert_equal(list(bags), list(SLIDES.values()))
    assert_equal(bags.coordinates, list(CORNERS.values()) if has_coordinates else None)
    assert y.tolist() == list(LABELS.values())


@pytest.mark.parametrize("batch", [(), (None,)])
def test_stamp(tmp_path, batch):
    (tmp_path / "uni").mkdir()
    for name, table in SLIDES.items():
        path = tmp_path / "uni" / f"{name}.h5"
        write_h5(path, feats=table[batch].astype("f2"), coords=CORNERS[name][batch])
    labels = {f"uni/{name}.h5": label for name, label in LABELS.items()}
    assert_slides(read_folder(tmp_path, labels), has_coordinates=True)


@reads_pt
def test_trident(tmp_path):
    empty = {"none": np.empty((0,), "f4"), "void": np.empty((0, 3), "f4")}
    for name, table in (SLIDES | empty).items():
        torch.save(table, tmp_path / f"{name}.pt")
    labels = {"void": 0} | LABELS | {"none": 0}
    with pytest.raises(ValueError, match=r"\['void.pt', 'none.pt'\].*skip_empty"):
        read_folder(tmp_path, labels)
    allowed = set(torch.serialization.get_safe_globals())
    assert_slides(read_folder(tmp_path, labels, skip_empty=True))
    assert set(torch.serialization.get_safe_globals()) == allowed
    torch.save(np.array([[{}]]), tmp_path / "none.pt")
    with pytest.raises(ValueError, match=r"none\.pt cannot be read"):
        read_folder(tmp_path)


@reads_pt
@pytest.mark.parametrize("save", [np.savez, np.save])
def test_slideflow(tmp_path, save):
    for name, table in SLIDES.items():
        torch.save(torch.from_numpy(table), tmp_path / f"{name}.pt")
        save(tmp_path / f"{name}.index", CORNERS[name])
    assert_slides(read_folder(tmp_path, LABELS), has_coordinates=True)


def test_torchmil(tmp_path):
    marks = {name: np.arange(len(table)) % 2 for name, table in SLIDES.items()}
    arguments = {
        "folder": write_npy(tmp_path / "features"),
        "labels": write_npy(tmp_path / "labels", {n: [y] for n, y in LABELS.items()}),
        "coordinates": write_npy(tmp_path / "coords", CORNERS),
        "instance_labels": write_npy(tmp_path / "inst_labels", marks),
    }
    bags, y = read_folder(**arguments)
    assert_slides((bags, y), has_coordinates=True)
    assert_equal(bags.instance_labels, list(marks.values()))
    write_npy(tmp_path / "coords", {"s2": CORNERS["s3"]})
    with pytest.raises(ValueError, match=r"coordinates of s2.npy have shape \(3, 2\)"):
        read_folder(**arguments)


def test_dsmil(tmp_path):
    paths = [f"datasets/lung/class{y}/{name}.csv" for name, y in LABELS.items()]
    for path, table in zip(paths, SLIDES.values(), strict=True):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(table).to_csv(tmp_path / path, index=False, float_format="%.4f")
    folder = tmp_path / "datasets/lung"
    pd.DataFrame(paths).assign(label=LABELS.values()).to_csv(
        folder / "lung.csv", index=False
    )
    assert_slides(read_folder(folder, folder / "lung.csv", csv_options={"header": 0}))
    with pytest.raises(ValueError, match=r'csv_options={"header": 0}.*DSMIL'):
        read_folder(folder, folder / "lung.csv")


def test_trident_coordinates_and_stamp_patch_embeddings(tmp_path):
    (tmp_path / "patches").mkdir()
    for name, table in SLIDES.items():
        write_h5(tmp_path / f"{name}.h5", patch_embeddings=table)
        write_h5(tmp_path / "patches" / f"{name}_patches.h5", coords=CORNERS[name])
    result = read_folder(tmp_path, LABELS, coordinates=tmp_path / "patches")
    assert_slides(result, has_coordinates=True)


@reads_pt
@pytest.mark.parametrize("convert", [torch.from_numpy, np.asarray])
def test_the_legacy_torch_format(tmp_path, convert):
    for name, table in SLIDES.items():
        path = tmp_path / f"{name}.pt"
        torch.save(convert(table), path, _use_new_zipfile_serialization=False)
    assert_slides(read_folder(tmp_path, LABELS))


def test_an_id_does_not_match_the_file_of_its_prefix(tmp_path):
    write_npy(tmp_path, {"S1": SLIDES["s1"], "S1.A": SLIDES["s2"]})
    with pytest.warns(UserWarning, match=r"without a file: \['S1.B'\]"):
        bags, _ = read_folder(tmp_path, {"S1.B": 0, "S1.A.SVS": 1}, unmatched="warn")
    assert_equal(list(bags), [SLIDES["s2"]])


@pytest.mark.parametrize(
    ("of_id", "of_file"), [(".ome.tiff", ""), (".ome.tiff", ".ome"), ("", ".ome")]
)
def test_ids_with_two_suffixes(tmp_path, of_id, of_file):
    write_npy(tmp_path, {name + of_file: table for name, table in SLIDES.items()})
    assert_slides(read_folder(tmp_path, {n + of_id: y for n, y in LABELS.items()}))


def test_the_slides_of_a_patient_form_one_bag(tmp_path):
    for name, table in (SLIDES | {"s0": np.empty((0, 3))}).items():
        write_h5(tmp_path / f"{name}.h5", features=table, coords=table[:, :2])
    table = pd.DataFrame(
        {"patient": list("qppq"), "slide": ["s3", "s0", "s2", "s1"], "y": [1, 0, 0, 1]}
    )
    arguments = {
        "bag_id": "patient",
        "label": "y",
        "slide": "slide",
        "skip_empty": True,
    }
    bags, y = read_folder(tmp_path, table, **arguments)
    assert (bags.ids.tolist(), y.tolist()) == (["q", "p"], [1, 0])
    assert_array_equal(bags[0], np.vstack([SLIDES["s3"], SLIDES["s1"]]))
    assert_array_equal(bags.coordinates[0], bags[0][:, :2])
    assert [s.tolist() for s in bags.slides] == [["s3"] * 3 + ["s1"], ["s2"] * 2]
    table.loc[4] = "p", "s1", 0
    with pytest.raises(ValueError, match="'s1' has both 'q' and 'p'"):
        read_folder(tmp_path, table, **arguments)


def outcome(*arguments, **options):
    try:
        bags, y = read_folder(*arguments, **options)
    except ValueError as error:
        return str(error).removeprefix("labels.csv: ").splitlines()[0]
    return bags.ids.tolist(), bags.groups.tolist(), y.tolist()


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("101.0,p,1 102.0,p,1.0 103.0,q,0", [1, 1, 0]),
        ("101,p,0.3 102,p,2.5 103,q,10.2", [0.3, 2.5, 10.2]),
        ("101,p,True 102,p,False 103,q,True", [True, False, True]),
        ("101,p,a 102,p,NA 103,q,b", "label is missing: [102]"),
        ("101,p,1 102,p,#N/A 103,q,0", "label is missing: [102]"),
        ("101,p,1 102,p,#REF! 103,q,0", "label is missing: [102]"),
        ("101,NA,a 102,NA,a 103,q,b", "'patient' has no value in a row of bag 101"),
    ],
)
def test_a_label_file_reads_like_its_frame(tmp_path, rows, expected, delimiter):
    write_npy(tmp_path, dict(zip((101, 102, 103), SLIDES.values(), strict=True)))
    path = tmp_path / "labels.csv"
    path.write_text(
        f"slide,patient,y {rows}".replace(" ", "\n").replace(",", delimiter)
    )
    options = {"bag_id": "slide", "label": "y", "groups": "patient"}
    result = outcome(tmp_path, path, table_options={"sep": delimiter}, **options)
    assert result == outcome(tmp_path, pd.read_csv(path, sep=delimiter), **options)
    assert expected in result


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Slide,y\ns1,1\n", "'Slide' differs only in letter case"),
        ("Labels of the study\nslide,y\ns1,1\n", '"skiprows": 1 for a title'),
        ("Labels,\nslide,y\ns1,1\n", '"skiprows": 1 for a title'),
        ("slide,y\ns1,a,b\ns2,a,b\n", "more fields than the header"),
    ],
)
def test_faulty_label_files(tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_folder(
            write_npy(tmp_path), tmp_path / "labels.csv", bag_id="slide", label="y"
        )


def test_labels_whose_ids_are_the_index(tmp_path):
    table = pd.DataFrame({"y": LABELS, "age": 50}).rename_axis("slide")
    assert_slides(read_folder(write_npy(tmp_path), table["y"]))
    assert_slides(read_folder(tmp_path, table, bag_id="slide", label="y"))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata(tmp_path, convert):
    anndata = pytest.importorskip("anndata")
    values = np.arange(15.0).reshape(5, 3)
    obs = pd.DataFrame(
        {"donor": list("qpqpr"), "ill": [1, 0, 1, 0, 1], "sex": list("FMFMF")},
        index=list("vwxyz"),
    ).astype({"donor": "category", "sex": "category"})
    adata = anndata.AnnData(
        convert(values),
        obs,
        pd.DataFrame(index=list("ABC")),
        obsm={"spatial": values[:, :2]},
        layers={"twice": 2 * values},
    )
    rows = [[0, 2], [1, 3], [4]]
    expected = Bags(
        [values[r] for r in rows],
        ids=list("qpr"),
        covariates=pd.DataFrame({"sex": list("FMF")}),
        coordinates=[values[r, :2] for r in rows],
        feature_names=list("ABC"),
    )
    adata.write_h5ad(tmp_path / "a.h5ad")
    for source in adata, adata[:], anndata.read_h5ad(tmp_path / "a.h5ad", backed="r"):
        bags, y = from_anndata(
            source, "donor", "ill", covariates="sex", coordinates="spatial"
        )
        assert_same_bags(bags, expected)
        assert (y.tolist(), bags.is_sparse) == ([1, 0, 1], convert is not np.asarray)
    assert_array_equal(
        from_anndata(adata, "donor", obsm="spatial")[0][0], values[[0, 2], :2]
    )
    assert_array_equal(
        from_anndata(adata, "donor", layer="twice")[0][2], 2 * values[4:]
    )
    with pytest.raises(ValueError, match="from_anndata"):
        MILogisticRegression().fit(adata, obs["ill"])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_raw_and_lazy_anndata(tmp_path, convert):
    anndata = pytest.importorskip("anndata")
    values = np.arange(12.0).reshape(4, 3)
    obs = pd.DataFrame({"donor": list("qpqp")}, index=list("wxyz"))
    adata = anndata.AnnData(convert(values), obs, pd.DataFrame(index=list("ABC")))
    expected, _ = from_anndata(adata, "donor")
    adata.raw = adata
    adata[:, :1].copy().write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    with pytest.raises(ValueError, match=r"adata\.to_memory\(\)\.raw"):
        from_anndata(backed.raw, "donor")
    with h5py.File(tmp_path / "a.h5ad") as file:
        lazy = anndata.experimental.read_elem_lazy(file["raw/X"])
        for source in (
            adata[:, :1].raw,
            backed.to_memory().raw,
            anndata.AnnData(lazy, obs, adata.var),
        ):
            assert_same_bags(from_anndata(source, "donor")[0], expected)
