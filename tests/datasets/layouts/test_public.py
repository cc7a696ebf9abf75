import csv
import zipfile

import numpy as np
import pytest

from ctsieve import InputError, Marks, evaluate, read_dataset, read_scan
from tests.dicom_files import write_series
from tests.small_datasets import HEADER, lung, save_text, save_volume

A, B, C = (f"1.3.6.1.4.1.14519.5.2.1.6279.6001.{n}" for n in (1, 2, 3))


@pytest.fixture
def luna16(tmp_path):
    save_volume(lung(), tmp_path / "subset0" / f"{A}.mhd")
    save_volume(lung(), tmp_path / "subset7" / "subset7" / f"{B}.mhd")
    save_volume(lung() * 0, tmp_path / "seg-lungs-LUNA16" / f"{A}.mhd")
    save_text(tmp_path / "annotations.csv", HEADER, f"{A},1,2,110,5", f"{C},1,2,110,5")
    return tmp_path


def test_luna16_with_two_subsets(luna16, caplog):
    header = "seriesuid,coordX,coordY,coordZ,class"
    save_text(luna16 / "candidates.csv", header, f"{A},9,9,110,0")
    save_text(luna16 / "candidates_V2.csv", header, f"{A},1,2,110,1", f"{C},1,2,110,1")
    save_text(
        luna16 / "evaluationScript/annotations/annotations_excluded.csv", HEADER, f"{B},1,2,3,-1"
    )
    a, b = read_dataset(luna16).cases
    assert (a.id, a.fold, b.id, b.fold, a.source.path.parent.name) == (A, "0", B, "7", "subset0")
    assert (len(a.lesions), len(b.excluded), a.candidates.columns["class"].tolist()) == (1, 1, [1])
    assert "1 annotated scans have no image" in caplog.text


def test_luna16_takes_patients_from_a_scan_table(luna16):
    save_text(luna16 / "scans.csv", "seriesuid,patient_id", f"{A},P", f"{B},P", f"{C},Q")
    assert [(c.patient_id, c.fold) for c in read_dataset(luna16).cases] == [("P", "0"), ("P", "7")]


def test_luna16_refuses_an_annotation_in_no_list(luna16):
    save_text(luna16 / "seriesuids.csv", A, B)
    with pytest.raises(InputError, match="row 3, column seriesuid"):
        read_dataset(luna16)


def test_lndb(tmp_path):
    for name in ("data0/LNDb-0001", "data1/LNDb-0012", "masks/LNDb-0001_rad1", "test/LNDb-0099"):
        save_volume(lung(), tmp_path / f"{name}.mhd")
    save_text(tmp_path / "trainset_csv/trainCTs.csv", "LNDbID,RadN", "1,3", "12,1", "13,1")
    header = "LNDbID,RadID,RadFindingID,FindingID,x,y,z,AgrLevel,Nodule,Volume,Text"
    rows = '1,"1,2","1,1",1,-4.5,6,110,2,1,523.599,5', "1,1,2,2,7,8,112,1,0,4.19,0"
    save_text(tmp_path / "trainset_csv/trainNodules_gt.csv", header, *rows)
    first, healthy = read_dataset(tmp_path).cases
    assert (first.id, healthy.id, len(healthy.lesions)) == ("LNDb-0001", "LNDb-0012", 0)
    assert first.lesions.centres_mm.tolist() == [[-4.5, 6, 110]]
    assert first.lesions.diameters_mm == pytest.approx([10])
    assert first.rejected.centres_mm.tolist() == [[7, 8, 112]]


def test_lndb_as_its_makers_define_it(tmp_path):
    save_text(tmp_path / "trainCTs.csv", "LNDbID,RadN", "1,3", "2,1", "3,1")
    save_text(tmp_path / "trainFolds.csv", "Fold0,Fold1", "3,1", "2,")
    save_text(
        tmp_path / "trainNodules_gt.csv",
        "LNDbID,x,y,z,AgrLevel,Nodule,Volume",
        "1,0,0,0,2,1,523.599",
        "1,50,0,0,1,1,523.599",
        "1,90,0,0,1,1,14.137166941154069",  # under 3 mm
        "1,51,0,0,0,0,14.137166941154069",  # another reader's view of the second nodule
        "1,-70,0,0,0,0,14.137166941154069",
    )
    cases = read_dataset(tmp_path).cases
    assert [case.fold for case in cases] == ["1", "0", "0"]

    def places(case):
        return [m.centres_mm[:, 0].tolist() for m in (case.lesions, case.excluded, case.rejected)]

    assert places(cases[0]) == [[0, 50], [90], [-70]]
    assert np.isnan(cases[0].excluded.diameters_mm).all()
    assert places(read_dataset(tmp_path, min_agreement=2).cases[0]) == [[0], [90, 50], [-70]]
    found = Marks.of("LNDb-0001", [(0, 0, 0)], probabilities=1)
    assert [evaluate(found, tmp_path, min_agreement=n).cpm for n in (1, 2)] == [0.5, 1]


def test_lymph_nodes(tmp_path):
    for case, sizes in (("ABD_LYMPH_001", "8.5 11.6"), ("MED_LYMPH_002", "0")):
        mask = save_volume(lung(), tmp_path / f"MED_ABD_LYMPH_MASKS/{case}/{case}_mask.nii")
        write_series(read_scan(mask), tmp_path / "CT Lymph Nodes" / case / "study/series")
        nodes, found = (
            f"MED_ABD_LYMPH_{kind}/{case}/{case}" for kind in ("ANNOTATIONS", "CANDIDATES")
        )
        save_text(tmp_path / f"{nodes}_lymphnodes_physicalPoints.txt", "-1.5 2 110", "")
        save_text(tmp_path / f"{nodes}_lymphnodes_sizes.txt", sizes)
        save_text(tmp_path / f"{found}_posCADe_physicalPoints.txt")
        save_text(tmp_path / f"{found}_negCADe_physicalPoints.txt", "9 9 112\r")
    abdomen, chest = read_dataset(tmp_path).cases
    assert (abdomen.group, chest.group) == ("abdomen", "mediastinum")
    np.testing.assert_equal(
        [*abdomen.lesions.diameters_mm, *chest.lesions.diameters_mm], [8.5, np.nan]
    )
    assert chest.candidates.columns["class"].tolist() == [0]
    assert read_scan(chest.source).contains(chest.lesions.centres_mm).all()


def test_the_released_lymph_nodes_equal_their_flat_tables(shared):
    path = shared / "data/lymph-node-points.zip"
    cases = read_dataset(path).cases
    nodes = Marks.concatenate(case.lesions for case in cases)
    candidates = Marks.concatenate(case.candidates for case in cases)
    assert (len(cases), len(nodes), len(candidates)) == (176, 983, 8270)
    for name, marks, last in (
        ("annotations.csv", nodes, np.nan_to_num(nodes.diameters_mm)),
        ("candidates.csv", candidates, candidates.columns["class"]),
    ):
        _, *rows = csv.reader(zipfile.Path(path, name).read_text().splitlines())
        expected = sorted((row[0], *map(float, row[1:5])) for row in rows)
        assert sorted(zip(marks.scan_ids, *marks.centres_mm.T, last, strict=True)) == expected
