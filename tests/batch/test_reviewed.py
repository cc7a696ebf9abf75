import pytest

from ctsieve import InputError, read_scan
from ctsieve.batch.reviewed import reviewed_dataset
from tests.dicom_files import write_series
from tests.small_datasets import HEADER, lung, save_text, save_volume, two_scans


def verdicts(folder, *rows):
    return save_text(folder / "verdicts.csv", f"{HEADER},verdict,format_version", *rows)


def xs(marks):
    return marks.centres_mm[:, 0].tolist()


def test_verdicts_join_a_data_set(tmp_path):
    rows = ["a,13,9,120,9,accept,1", "a,-5,0,110,6,Accept,1", "a,-5,0,110,6,accept,1"]
    rows += ["a,-15,0,110,,reject,1", "a,-25,0,110,4,unsure,1", "a,25,0,110,4,,1"]
    a, b = reviewed_dataset(two_scans(tmp_path / "set"), verdicts(tmp_path, *rows)).cases
    assert (xs(a.lesions), xs(a.rejected), xs(a.excluded)) == ([12, -5], [-15], [-25])
    assert a.fully_annotated and not len(b.lesions)


def test_an_annotated_lesion_is_never_a_negative(tmp_path, caplog):
    file = verdicts(tmp_path, "a,13,9,120,9,reject,1")
    a, _ = reviewed_dataset(two_scans(tmp_path / "set"), file).cases
    assert (xs(a.lesions), xs(a.rejected)) == ([12], [])
    assert "stays one" in caplog.text


def test_plain_scans_are_not_assumed_healthy(tmp_path):
    scan = read_scan(save_volume(lung(), tmp_path / "scans/unreviewed.nii"))
    series = write_series(scan, tmp_path / "scans/dicom", PatientID="P-7")
    uid = read_scan(series).id
    (case,) = reviewed_dataset(series.parent, verdicts(tmp_path, f"{uid},1,2,110,5,reject,1")).cases
    assert (case.id, case.patient_id, case.fully_annotated) == (uid, "P-7", False)


@pytest.mark.usefixtures("read")
def test_a_run_of_scans_in_a_data_set_keeps_its_test_patients(tmp_path, ctsieve):
    folder = two_scans(tmp_path / "set", ",split", ",train", ",test")
    ctsieve("detect --assume-hu", folder / "a.nii", folder / "images", "-o", tmp_path / "run")
    file = verdicts(tmp_path, "a,1,2,110,5,accept,1", "b,1,2,110,5,reject,1")
    dataset = reviewed_dataset(tmp_path / "run", file)
    assert dataset.test_patients == {"P2"}
    assert [(xs(c.lesions), c.fully_annotated) for c in dataset.cases] == [
        ([1], False),
        ([], False),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a,1,2,3,4,accept,2"], "newer verdicts format 2"),
        (["a,1,2,3,4,maybe,1"], "row 2, column verdict"),
        (["a,1,2,3,4,,1"], "holds no verdict"),
        (["c,1,2,3,4,accept,1"], "'c' is not in"),
        (["a,1,2,3,4,accept,1", "a,1,2,3.1,4,reject,1"], "row 3.*contradicts row 2"),
    ],
)
def test_wrong_verdicts(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        reviewed_dataset(two_scans(tmp_path / "set"), verdicts(tmp_path, *rows))
