"""Files as users give them, and the mistakes that would otherwise score in silence."""

from dataclasses import replace

import numpy as np
import pytest

from ctsieve import Case, InputError, Scan, evaluate, write_marks
from ctsieve.batch.folder import INFO
from ctsieve.datasets.layouts import write_dataset
from ctsieve.store.records import RUN
from tests.evaluation.builders import cohort, lesions, marks

FOUND, TRUTH, IDS = cohort(0, scans=60)


def cpm(found=FOUND, truth=TRUTH, scans=IDS, **options):
    return evaluate(found, truth, scans=scans, resamples=0, **options).cpm


def moved(table, centres_mm):
    return replace(table, centres_mm=centres_mm)


def only(table, ids):
    return table.take(np.isin(table.scan_ids, ids))


def test_excluded_findings_beside_the_annotations_are_used_unless_others_are_given(tmp_path):
    write_marks(lesions(("a", 0, 10)), tmp_path / "annotations.csv")
    write_marks(lesions(("a", 50, 10)), tmp_path / "annotations_excluded.csv")
    found = marks(("a", 0, 0.5), ("a", 50, 0.9))
    assert cpm(found, tmp_path / "annotations.csv", ["a"]) == 1
    assert cpm(found, tmp_path / "annotations.csv", ["a"], excluded=lesions(("a", 90, 5))) == 4 / 7


def test_a_partly_annotated_scan_gives_lesions_but_no_false_positive_rate(tmp_path):
    table = tmp_path / "scans.csv"
    table.write_text("seriesuid,annotated\na,fully\nb,index lesion only\n")
    truth = lesions(("a", 0, 10), ("b", 0, 10))
    found = marks(("a", 0, 0.9), ("a", 50, 0.7), ("b", 0, 0.5), ("b", 50, 0.95))
    result = evaluate(found, truth, scans=table, resamples=20)
    assert result.sensitivity == (0.5, 0.5, 0.5, 1, 1, 1, 1)
    assert result.matches.uncounted.on_partly_annotated_scans == 1
    assert np.isfinite(result.cpm_interval).all()
    table.write_text("seriesuid,annotated\na,partly\nb,partly\n")
    with pytest.raises(InputError, match="no false-positive rate"):
        cpm(found, truth, table)


def test_a_split_picks_rows_of_the_scan_table(tmp_path):
    rows = [f"{scan},{'test' if n < 12 else 'train'}" for n, scan in enumerate(IDS)]
    (tmp_path / "scans.csv").write_text("\n".join(["seriesuid,split", *rows]))
    assert cpm(scans=tmp_path / "scans.csv", split="test") == cpm(scans=IDS[:12]) != cpm()
    with pytest.raises(InputError, match="The list has test, train"):
        cpm(scans=tmp_path / "scans.csv", split="validation")


@pytest.mark.parametrize("seen", [6, 20, 30])
def test_one_fold_against_all_scans_is_refused(seen):
    fold = only(FOUND, IDS[:seen])
    with pytest.raises(InputError, match=f"{60 - seen} of the 60 listed scans have no mark"):
        cpm(fold)
    assert 0 < cpm(fold, allow_unmarked_scans=True) < cpm(fold, scans=IDS[:seen])


def test_a_thresholded_fold_is_refused_too():
    fold = only(FOUND.take(FOUND.probabilities > 0.9), IDS[:10])
    with pytest.raises(InputError, match="one fold"):
        cpm(fold)


@pytest.mark.parametrize("threshold", [0.85, 0.92, 0.94])
def test_a_strict_detector_may_leave_many_scans_empty(threshold):
    strict = FOUND.take(FOUND.probabilities > threshold)
    assert len(set(strict.scan_ids)) < 0.9 * len(IDS)
    assert cpm(strict) > 0.1


def test_healthy_scans_may_all_be_empty():
    assert cpm(scans=IDS + [f"healthy-{n}" for n in range(500)]) > cpm()


def test_marks_or_annotations_of_other_scans_are_refused():
    with pytest.raises(InputError, match=r"no mark lies on a listed scan.*scan-0\.mhd"):
        cpm(replace(FOUND, scan_ids=FOUND.scan_ids + ".mhd").take(slice(-480, None)))
    with pytest.raises(InputError, match="no annotated lesion lies on a listed scan"):
        cpm(truth=replace(TRUTH, scan_ids=TRUTH.scan_ids + "x"))


def test_ras_is_recognised_and_can_be_declared():
    found, truth = (moved(table, table.centres_mm * (-1, -1, 1)) for table in (FOUND, TRUTH))
    with pytest.raises(InputError, match="--coordinates ras"):
        cpm(found)
    assert cpm(found, coordinates="ras") == cpm(truth=truth, annotation_coordinates="ras") == cpm()


def test_reversed_columns_and_voxel_indices_are_recognised():
    with pytest.raises(InputError, match=r"in the order z, y, x\. Pass --coordinates spl"):
        cpm(moved(FOUND, FOUND.centres_mm[:, ::-1]))
    with pytest.raises(InputError, match="--coordinates voxel"):
        cpm(moved(FOUND, (FOUND.centres_mm + 300) / 0.7))


def test_any_other_zero_comes_with_a_note():
    result = evaluate(moved(FOUND, FOUND.centres_mm - 70), TRUTH, scans=IDS, resamples=0)
    assert result.cpm == 0
    assert any("reach 0 of" in note for note in result.notes)


def test_voxel_indices_are_placed_by_the_data_sets_scans(tmp_path):
    import nibabel

    hu = np.full((20, 30, 40), -1000, np.int16)
    hu[5:15, 5:25, 5:35] = 40
    affine = np.array([[0, 0, 2, -30], [0, 2, 0, -20], [3, 0, 0, -15], [0, 0, 0, 1]])
    truth = lesions(("a", 12, 3))
    write_dataset(tmp_path / "set", [Case("a", "p", Scan.from_array(hu, affine, id="a"), truth)])
    (file,) = (tmp_path / "set").rglob("*.nii")
    index = np.linalg.solve(nibabel.load(file).affine, (-12, 0, 0, 1))[None, :3]
    found = moved(marks(("a", 0, 1)), index)
    assert cpm(found, truth, tmp_path / "set/scans.csv", coordinates="voxel") == 1
    with pytest.raises(InputError, match="need the scans themselves"):
        cpm(found, truth, ["a"], coordinates="voxel")


def test_only_marks_on_listed_scans_need_a_score(tmp_path):
    write_marks(marks(("a", 0, 0.5), ("b", 0, np.nan)), tmp_path / "scored.csv")
    assert cpm(tmp_path / "scored.csv", lesions(("a", 0, 9)), ["a"]) == 1
    with pytest.raises(InputError, match="'b', have no probability"):
        cpm(tmp_path / "scored.csv", lesions(("a", 0, 9)), ["a", "b"])


def test_swapped_files_are_refused(tmp_path):
    write_marks(FOUND, tmp_path / "marks.csv")
    write_marks(TRUTH, tmp_path / "truth.csv")
    with pytest.raises(InputError, match="like a detector's marks"):
        cpm(truth=tmp_path / "marks.csv")
    with pytest.raises(InputError, match="no column named probability"):
        cpm(tmp_path / "truth.csv")


@pytest.mark.parametrize("radius_mm", [0, -3, np.nan, np.inf])
def test_a_senseless_hit_radius_is_refused(radius_mm):
    with pytest.raises(InputError, match="hit radius"):
        cpm(hit_radius_mm=radius_mm)


@pytest.mark.parametrize("given", ["", "findings.csv"])
def test_a_run_says_which_scans_it_searched(tmp_path, given):
    write_marks(only(FOUND, IDS[:5]), tmp_path / "findings.csv")
    scans = [{"id": scan, "status": "ok"} for scan in IDS[:-1]]
    RUN.write(tmp_path / INFO, {"scans": [*scans, {"id": IDS[-1], "status": "failed"}]})
    assert cpm(tmp_path / given, scans=IDS[:-1]) > 0
    with pytest.raises(InputError, match="1 of the 60 listed scans have no result in this run"):
        cpm(tmp_path / given)


def test_a_run_is_in_lps_whatever_frame_is_declared_for_tables(tmp_path):
    write_marks(FOUND, tmp_path / "findings.csv")
    RUN.write(tmp_path / INFO, {"scans": [{"id": scan, "status": "ok"} for scan in IDS]})
    assert cpm(tmp_path, coordinates="ras") == cpm()
