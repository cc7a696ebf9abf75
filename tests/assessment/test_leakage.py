"""Inputs that would give too high a score."""

from dataclasses import replace

import numpy as np
import pytest

from ctsieve import InputError, Marks, compare, evaluate, write_marks
from ctsieve.batch.folder import INFO
from ctsieve.cli.scoring_text import evaluation_text
from ctsieve.evaluation.spelling import meant
from ctsieve.store.records import RUN
from tests.evaluation.builders import cohort, lesions, marks
from tests.small_datasets import NODULE, save_text, two_cubes, two_scans

FOUND, TRUTH, IDS = cohort(0)
SICK = TRUTH.scan_ids[0]


def score(found=FOUND, truth=TRUTH, scans=IDS, **options):
    return evaluate(found, truth, scans=scans, resamples=0, **options)


def renamed(table, name):
    return replace(table, scan_ids=np.where(table.scan_ids == SICK, name, table.scan_ids))


@pytest.mark.parametrize(
    "typed", ["P03 ", "p3", "p-03", "pO3", "p03.nii.gz", r"D:\ct\p03.mhd", "p03_0000.nii", "p03.0"]
)
def test_other_spellings_of_an_id(typed):
    assert meant([typed, "p30", "q03"], ["p01", "p03"]) == {typed: "p03"}


def test_a_slip_in_a_long_id_unless_ids_are_that_close_anyway():
    uids = [f"1.2.840.113619.{n}" for n in (482910, 771203, 950118)]
    assert meant([uids[0][:-1], "1.2.840.113619.333333"], uids) == {uids[0][:-1]: uids[0]}
    assert not meant(["long-patient-4"], [f"long-patient-{n}" for n in range(4)])


@pytest.mark.parametrize("typed", [SICK.upper(), "nobody"])
def test_a_mistyped_id_in_the_annotations_is_refused(typed):
    with pytest.raises(InputError, match=f"{typed!r}.*--allow-unlisted-scans"):
        score(truth=renamed(TRUTH, typed))
    result = score(truth=renamed(TRUTH, typed), allow_unlisted_scans=True)
    assert any("lesions on unlisted scans" in note for note in result.notes)


def test_so_is_one_in_the_marks_or_the_list():
    with pytest.raises(InputError, match="Spell them alike"):
        score(renamed(FOUND, SICK.upper()))
    with pytest.raises(InputError, match="Spell them alike"):
        score(scans=[scan.upper() if scan == SICK else scan for scan in IDS])


def test_a_data_sets_own_list_must_hold_every_annotated_scan(tmp_path):
    write_marks(TRUTH, tmp_path / "annotations.csv")
    save_text(tmp_path / "scans.csv", "seriesuid", *IDS[:10])
    assert score(scans=tmp_path / "scans.csv").cpm > 0
    with pytest.raises(InputError, match="not in the scan list"):
        score(truth=tmp_path / "annotations.csv", scans=tmp_path / "scans.csv")


def test_a_list_may_leave_out_scans_that_the_data_set_knows(tmp_path):
    write_marks(TRUTH, tmp_path / "annotations.csv")
    rest = FOUND.take(FOUND.scan_ids != SICK), tmp_path / "annotations.csv", set(IDS) - {SICK}
    with pytest.raises(InputError, match="not in the scan list"):
        score(*rest)
    save_text(tmp_path / "scans.csv", "seriesuid", *IDS)
    assert score(*rest).cpm > 0


def test_lesions_in_the_exclusion_file():
    with pytest.raises(InputError, match="are the lesions themselves"):
        score(excluded=replace(TRUTH, centres_mm=TRUTH.centres_mm.round(1)))
    mixed = Marks.concatenate([TRUTH, replace(TRUTH, centres_mm=TRUTH.centres_mm + 50)])
    assert any("are the lesions themselves" in note for note in score(excluded=mixed).notes)


def test_a_reference_made_of_the_marks_gets_a_note():
    assert any("too high" in note for note in score(excluded=FOUND.take(slice(-99, None))).notes)


@pytest.mark.parametrize("place", [".", "CSVFILES"])
def test_luna16s_exclusions_are_found_where_the_download_puts_them(tmp_path, place):
    uid = "1.3.6.1.4.1.14519.5.2.1.6279.6001.1"
    (tmp_path / place).mkdir(exist_ok=True)
    write_marks(lesions((uid, 0, 10)), tmp_path / place / "annotations.csv")
    given = marks((uid, 0, 0.5), (uid, 50, 0.9)), tmp_path / place / "annotations.csv", [uid]
    assert any("was not found" in note for note in score(*given).notes)
    save_text(tmp_path / "evaluationScript.zip")
    with pytest.raises(InputError, match="Unpack it there"):
        score(*given)
    (inner := tmp_path / "evaluationScript/annotations").mkdir(parents=True)
    write_marks(lesions((uid, 50, 10)), inner / "annotations_excluded.csv")
    assert score(*given).cpm == 1


@pytest.mark.parametrize("given", ["", "findings.csv", "scored.csv"])
def test_scans_that_the_model_was_trained_on(tmp_path, given):
    for name in ("findings.csv", "scored.csv"):
        write_marks(FOUND, tmp_path / name)
    scans = [{"id": scan, "status": "ok"} for scan in IDS]
    RUN.write(tmp_path / INFO, {"scans": [{**scans[0], "seen_in_training": True}, *scans[1:]]})
    with pytest.raises(InputError, match=r"trained on 1 of the 30.*--allow-training-scans"):
        compare(FOUND, tmp_path / given, TRUTH, scans=IDS)
    result = score(tmp_path / given, allow_training_scans=True)
    assert result.as_dict()["seen_in_training"] == 1
    assert "trained on" in evaluation_text(result).splitlines()[0]
    assert score(tmp_path / given, scans=IDS[1:]).seen_in_training == 0


def test_each_threshold_gives_its_rate_and_its_sensitivity():
    result = score()
    printed = next(line for line in evaluation_text(result).splitlines() if "Threshold" in line)
    for thresholds in (result.thresholds, map(float, printed.split()[1:])):
        for rate, found, least in zip(result.fp_rates, result.sensitivity, thresholds, strict=True):
            kept = score(
                FOUND.take(FOUND.probabilities >= least), allow_unmarked_scans=True
            ).matches
            assert (len(kept.false_scores), kept.reached.mean()) == (int(rate * 30), found)


def test_no_threshold_where_the_best_mark_is_already_too_many():
    result = score(marks(("a", 0, 0.5), ("a", 50, 0.9)), lesions(("a", 0, 10)), ["a"])
    np.testing.assert_equal(result.thresholds, [np.nan] * 3 + [0.5] * 4)


def test_a_data_set_brings_its_scans_and_splits(tmp_path):
    two_scans(tmp_path, ",split", ",test", ",train")
    found = Marks.of(["a", "b"], [NODULE] * 2, probabilities=[0.5, 0.9])
    assert evaluate(found, tmp_path).cpm == 5 / 7
    assert (
        evaluate(found, tmp_path, split="test").cpm
        == evaluate(found, tmp_path, scans=["a"]).cpm
        == 1
    )


IN_CUBES = Marks.of(
    ["a", "a", "b", "b"],
    [NODULE, (0, -20, 110), NODULE, (-6, 9, 120)],
    probabilities=[0.9, 0.99, 0.9, 0.3],
    columns={"flagged": [True, True, True, False]},
)


@pytest.mark.parametrize("given", ["", "cubes.csv", "annotations.csv"])
def test_sub_volumes_alone_have_no_cpm_and_count_each_lesion_once(tmp_path, given):
    result = evaluate(IN_CUBES, two_cubes(tmp_path) / given, resamples=5)
    figures = result.as_dict()
    assert (figures["cpm"], figures["nodules"], figures["FP"]) == (None, 2, 0)
    assert (figures["flagged"]["sensitivity"], figures["flagged"]["fp_per_scan"]) == (0.5, None)
    assert figures["flagged"]["sensitivity_interval"] == pytest.approx([0.158, 0.842], abs=0.001)
    assert evaluation_text(result).startswith("No CPM")
    with pytest.raises(InputError, match="mean nothing on sub-volumes"):
        compare(IN_CUBES, IN_CUBES, tmp_path)


def test_whole_scans_give_the_false_positives_for_sub_volumes(tmp_path):
    save_text(tmp_path / "scans/scans.csv", "seriesuid,patient_id", "healthy,P2")
    write_marks(Marks.empty(), tmp_path / "scans/annotations.csv")
    found = Marks.concatenate([IN_CUBES, marks(("healthy", 0, 0.5))])
    result = evaluate(found, [two_cubes(tmp_path / "cubes"), tmp_path / "scans"], resamples=5)
    assert result.sensitivity == (0.5, 0.5, 0.5, 1, 1, 1, 1)
    assert result.matches.uncounted.on_sub_volumes == 1
