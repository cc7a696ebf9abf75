import numpy as np
import pytest
import SimpleITK as sitk

from ctsieve import Case, InputError, Marks, Scan, read_dataset, read_scan
from ctsieve.datasets.layouts import dataset_sources, is_dataset, write_dataset
from tests.dicom_files import write_series
from tests.small_datasets import HEADER, NODULE, lung, save_text, two_scans


def test_cases_get_their_marks_and_roles(tmp_path):
    two_scans(tmp_path, ",Split,annotated", ",Test,FULLY", ",val,")
    save_text(tmp_path / "Annotations_Excluded.CSV", HEADER, "b,1,2,110,-1")
    save_text(tmp_path / "candidates.csv", "seriesuid,x,y,z,class", "a,1,2,110,1.0")
    a, b = read_dataset(tmp_path).cases
    assert (a.split, a.fully_annotated, b.split, b.fully_annotated) == (
        "test",
        True,
        "validation",
        False,
    )
    assert (a.lesions.centres_mm.tolist(), len(b.lesions)) == ([list(NODULE)], 0)
    assert (a.candidates.columns["class"].tolist(), len(b.candidates)) == ([1], 0)
    assert np.isnan(b.excluded.diameters_mm).tolist() == [True]
    assert b.source.path == tmp_path / "images" / "b.nii"


@pytest.mark.parametrize(
    ("columns", "a", "b", "message"),
    [
        (",split", ",train", ",tset", "row 3, column split: 'tset' is not a split"),
        (",partition", ",train", ",test", "'partition' seems to mark test scans"),
        (",fold", ",0", ",test", "'fold' seems to mark test scans"),
        (",is_test", ",0", ",1", "'is_test' seems to mark test scans"),
        (",split", ",train\nc,P3,a.nii,test", ",", "row 4.*blank below a test row"),
        ("", "\na,P1,other.nii", "", "row 3.*is in row 2 too"),
    ],
)
def test_a_test_patient_cannot_slip_into_training(tmp_path, columns, a, b, message):
    with pytest.raises(InputError, match=message):
        read_dataset(two_scans(tmp_path, columns, a, b))


def test_an_annotation_of_an_unlisted_scan_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"row 2, column seriesuid: 'A' is not in.*Is it 'a'"):
        read_dataset(two_scans(tmp_path, lesions=["A,1,2,3,4"]))


def test_sources_need_no_annotations(tmp_path):
    (two_scans(tmp_path) / "annotations.csv").unlink()
    assert [source.id for source in dataset_sources(tmp_path)] == ["a", "b"]
    assert not is_dataset(tmp_path / "images")
    with pytest.raises(InputError, match=r"no annotations\.csv"):
        read_dataset(tmp_path)


def test_patients_come_from_dicom_where_the_list_has_none(tmp_path):
    write_series(read_scan(two_scans(tmp_path) / "a.nii"), tmp_path / "a", PatientID="P-9")
    save_text(tmp_path / "scans.csv", "seriesuid,path", "a,a", "b,images/b.nii")
    assert [case.patient_id for case in read_dataset(tmp_path).cases] == ["P-9", "b"]


@pytest.mark.parametrize(("frame", "cells"), [("ras", "-12,-9,120"), ("voxel", "28,26,10")])
def test_other_frames(tmp_path, frame, cells):
    dataset = read_dataset(two_scans(tmp_path, lesions=[f"a,{cells},10"]), coordinates=frame)
    np.testing.assert_allclose(dataset.cases[0].lesions.centres_mm, [NODULE])


def case_in_memory(scan_id, **fields):
    affine = [[0, 0, 1.5, -30], [0, 1.5, 0, -30], [2, 0, 0, 100], [0, 0, 0, 1]]
    return Case(scan_id, "007", Scan.from_array(lung(NODULE), affine), **fields)


def test_written_data_sets_read_back(tmp_path):
    marks = Marks.of("any", [NODULE])
    first = case_in_memory("../=a", lesions=marks, split="test", fold="1", group="g")
    second = case_in_memory("../=A", rejected=marks, fully_annotated=False)
    write_dataset(tmp_path / "set", iter([first, second]))
    a, b = read_dataset(tmp_path / "set").cases
    assert (a.id, a.patient_id, a.split, a.fold, a.group) == ("../=a", "007", "test", "1", "g")
    assert (len(a.lesions), len(b.rejected), b.fully_annotated, b.candidates) == (1, 1, False, None)
    assert [path.name for path in tmp_path.iterdir()] == ["set"]
    assert a.source.path.name.lower() != b.source.path.name.lower()
    image = sitk.ReadImage(str(a.source.path))
    assert image[image.TransformPhysicalPointToIndex(NODULE)] == 20


def test_writing_replaces_only_its_own_files(tmp_path):
    write_dataset(tmp_path, [case_in_memory("old")])
    write_dataset(tmp_path, [case_in_memory("new")])
    assert [path.name for path in tmp_path.glob("*.nii")] == ["new.nii"]
    save_text(tmp_path / "candidates.csv", "mine")
    with pytest.raises(InputError, match=r"other files, such as candidates\.csv"):
        write_dataset(tmp_path, [case_in_memory("newer")])
    assert (tmp_path / "new.nii").exists()


def test_a_newer_format_is_refused(tmp_path):
    save_text(two_scans(tmp_path) / ".ctsieve-dataset.json", '{"format_version": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        read_dataset(tmp_path)
