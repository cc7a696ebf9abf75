from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

import ctsieve
from ctsieve import Dataset, InputError, Marks
from ctsieve.core.dataset import ScanSource
from ctsieve.evaluation.matching import hits
from ctsieve.training import loop, tier_one
from ctsieve.training import stages as pipeline
from ctsieve.training.job import divide
from tests.training.lesion_sets import QUICK, ball_case, ball_crop, plain_job

CASES = (*(ball_case(n) for n in range(4)), ball_case(4, balls=0))


def train(folder, cases=CASES, settings=QUICK, **options):
    return ctsieve.train(Dataset(tuple(cases)), output=folder, settings=settings, **options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    longer = QUICK | {
        "proposer_steps": 160,
        "proposer_rate": 0.015,
        "steps": 90,
        "cross_fit": False,
    }
    return train(tmp_path_factory.mktemp("trained") / "model", settings=longer)


def test_a_trained_model_finds_the_lesions_of_a_new_patient(model):
    case = ball_case(9)
    best = model.detect(case.source).take(slice(2))
    assert hits(best, case.lesions).any(axis=0).all()


def test_a_model_knows_its_training_scans_again_but_names_none(model):
    renamed = replace(CASES[1].source, id="other")
    assert model.has_seen(renamed)
    assert not model.has_seen(replace(ball_case(9).source, id=CASES[1].id))
    card = (model.path / "card.json").read_text()
    assert not any(word in card for word in ("patient-", "scan-", "data set"))


def test_the_card_has_ordered_thresholds_that_few_patients_do_not_support(model):
    points = model.card.operating_points
    assert [point.fp_per_scan for point in points] == [0.125, 0.25, 0.5, 1, 2, 4, 8]
    assert (np.diff([point.threshold for point in points]) <= 0).all()
    assert all(point.extrapolated for point in points)
    assert [path.name for path in model.path.parent.iterdir()] == ["model"]


def test_a_threshold_sits_on_a_false_finding_of_detect(tmp_path):
    # More views than the first pass takes, and enough false candidates to reach the rate.
    def listed(case):
        points = case.source.to_mm([(z, y, 36) for z in range(5, 30, 4) for y in (44, 54)])
        return replace(case, candidates=Marks.of(case.id, [*points, *case.lesions.centres_mm]))

    cases = [listed(case) for case in CASES[:3]]
    settings = QUICK | {"cross_fit": False, "turns": 6, "adaptive_views": False}
    trained = train(tmp_path / "model", cases, settings)
    parts = divide(cases, 0.1, 0, blended=False)
    (held,) = (case for case in cases if parts[case.patient_id])
    found = trained.rank(held.source, trained.score(held.source, held.candidates))
    false = found.probabilities[~hits(found, held.lesions).any(axis=1)]
    assert trained.threshold(1).threshold == pytest.approx(false[1], rel=1e-5)


def test_pictures_of_patients_stay_out_of_the_model(tmp_path):
    settings = QUICK | {"cross_fit": False, "experts": 2, "split": "autoencoder"}
    trained = train(tmp_path / "model", settings=settings, gallery=tmp_path / "gallery.npz")
    assert len(np.load(tmp_path / "gallery.npz")["patches"])
    assert {path.stem for path in trained.path.iterdir()} == {
        "card",
        "experts",
        "proposer",
        "memory",
    }


def test_test_patients_are_not_used_in_any_form(tmp_path):
    # Reading any of these would fail, because their files are empty.
    gone = ScanSource("empty", tmp_path / "empty.nii")
    gone.path.touch()
    test = [
        replace(ball_case(7), source=gone, split="test"),
        replace(ball_case(8), source=gone, patient_id="patient-7"),
    ]
    barred = [ball_crop(tmp_path, name) for name in ("patient-7", "listed")]
    barred.append(ball_crop(tmp_path, "alias", scan_id="scan-7"))
    for crop in barred:
        crop.image.write_bytes(b"")
    crops = [*barred, *(ball_crop(tmp_path, f"donor-{n}") for n in range(4))]
    trained = train(tmp_path / "model", [*CASES, *test], crops=crops, leave_out=["listed"])
    seen = trained.card.trained_on
    assert (seen.scans, seen.crops, seen.blended_copies) == (5, 4, 2)


def test_training_goes_on_after_an_interruption_but_not_with_other_data(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    quick = QUICK | {"cross_fit": False}
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "fit_second_tier", interrupt)
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "model", settings=quick)
    monkeypatch.setattr(tier_one, "fit_proposer", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "model", [ball_case(0, balls=1), *CASES[1:]], settings=quick)
    assert "proposer.onnx" in train(tmp_path / "model", settings=quick).card.files


def test_a_list_of_candidates_trains_tier_two_alone(tmp_path):
    def listed(case):
        points = case.source.to_mm([(z, 54, 36) for z in range(5, 30, 4)])
        return replace(case, candidates=Marks.of(case.id, [*points, *case.lesions.centres_mm]))

    alone, case = train(tmp_path / "model", map(listed, CASES)), listed(ball_case(9))
    assert "proposer.onnx" not in alone.card.files
    assert len(alone.score(case.source, case.candidates)) == len(case.candidates)
    with pytest.raises(InputError, match="tier two alone"):
        alone.detect(case.source)


@pytest.mark.parametrize("hurried", [False, True])
def test_minutes_reach_every_stage_and_add_up(tmp_path, monkeypatch, clock, hurried):
    given = []
    monkeypatch.setattr("ctsieve.networks.proposer.RARE_LOGIT", -4)  # candidates at once
    if hurried:
        monkeypatch.setattr("ctsieve.training.held_out.FLOPS_PER_SECOND", 1e3)

    def optimise(name, module, optimiser, schedule, **options):
        given.append(schedule.budget.seconds)
        clock.pass_(given[-1])
        return loop.optimise(name, module, optimiser, loop.Schedule(1, checks=1), **options)

    for module in ("proposer.fit", "experts.member"):
        monkeypatch.setattr(f"ctsieve.training.{module}.optimise", optimise)
    card = train(tmp_path / "model", settings=QUICK | {"experts": 1}, minutes=10).card
    proposer, experts = given
    assert proposer > experts > 150
    assert 500 < card.training["seconds"] < 600
    assert any("fewer views" in note for note in card.notes) == hurried


@pytest.mark.parametrize("interrupted", [False, True])
def test_more_minutes_train_the_same_networks_on(tmp_path, monkeypatch, clock, interrupted):
    """Every step takes 30 seconds. The first time is too short for folds, and the second is not."""
    monkeypatch.setattr("ctsieve.networks.proposer.RARE_LOGIT", -4)  # candidates at once
    steps, options = [], {"settings": QUICK | {"experts": 1}, "work": tmp_path / "work"}
    stop = 13 if interrupted else None
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)

    def optimise(name, *arguments, loss, **more):
        def slow(batch):
            if torch.is_grad_enabled():
                if len(steps) == stop:
                    raise KeyboardInterrupt
                steps.append(name)
                clock.pass_(30)
            return loss(batch)

        return loop.optimise(name, *arguments, loss=slow, **more)

    for module in ("proposer.fit", "experts.member"):
        monkeypatch.setattr(f"ctsieve.training.{module}.optimise", optimise)
    with pytest.raises(KeyboardInterrupt) if interrupted else nullcontext():
        train(tmp_path / "short", minutes=10, **options)
    assert set(steps) == {"proposer, all", "experts"}
    before, stop = len(steps), None
    figures = train(tmp_path / "long", minutes=21, **options).card.training
    assert set(steps[before:]) == {"proposer, all", "experts"}
    assert figures["proposer_steps"] + figures["expert_steps"] == len(steps)  # none was lost
    assert 17 * 60 < figures["seconds"] == 30 * len(steps) <= 21 * 60


def test_a_models_name_quotes_no_folder_unless_it_is_asked_for(model, tmp_path):
    assert (model.card.name, model.card.version) == ("custom-lung-nodule", "")
    named = train(tmp_path / "a", settings=QUICK, name="balls", model_version="1.2")
    assert (named.card.name, named.card.version) == ("balls", "1.2")
    with pytest.raises(InputError, match="name is 'my model'"):
        train(tmp_path / "b", name="my model")


def test_unreviewed_scans_give_no_negatives(model, tmp_path):
    cases = [replace(case, fully_annotated=False) for case in CASES]
    with pytest.raises(InputError, match="nothing is known to be healthy"):
        train(tmp_path / "model", cases, start_from=model)


def test_a_folder_with_files_is_never_written_over(tmp_path):
    (tmp_path / "model.work").mkdir()
    (tmp_path / "model.work" / "thesis.tex").write_text("mine")
    for output in (tmp_path, tmp_path / "model"):
        with pytest.raises(InputError, match="other files"):
            train(output)
    assert (tmp_path / "model.work" / "thesis.tex").read_text() == "mine"


@pytest.mark.parametrize("seed", range(5))
def test_both_parts_get_lesions(seed):
    cases = [*CASES[:2], *(replace(CASES[4], patient_id=f"healthy-{n}") for n in range(6))]
    parts = divide(cases, 0.1, seed, blended=False)
    assert {parts["patient-0"], parts["patient-1"]} == {0, 1}
    assert not any(divide(cases[1:], 0.1, seed, blended=False).values())


@pytest.mark.parametrize(("asked", "folds"), [(2, 2), (3, 3), (10, 4)])
def test_every_patient_is_held_out_of_one_fold_of_full_strength(tmp_path, asked, folds):
    recipe = ctsieve.load_recipe(folds=asked, fold_effort=1)
    job = plain_job(CASES, recipe, tmp_path)
    *held, last = job.rounds
    assert [one.effort for one in job.rounds] == [1] * (folds + 1)
    for patient in (*(case.patient_id for case in CASES), "one with a crop alone"):
        part = job.part_of(patient)
        assert [one.held for one in held if part not in one.parts] == [part]
        assert part in last.parts
    assert {job.part_of(case.patient_id) for case in CASES[:4]} == set(range(folds))


def test_three_folds_calibrate_on_every_patient_and_stay_in_the_working_folder(tmp_path):
    card = train(tmp_path / "model", settings=QUICK | {"folds": 3}, work=tmp_path / "work").card
    assert card.trained_on.calibration_patients == len(CASES)
    folds = [ctsieve.load_model(path) for path in (tmp_path / "work").glob("fold-*")]
    for case in CASES:
        assert sorted(fold.has_seen(case.source) for fold in folds) == [False, True, True]
    for name in ("proposer.onnx", "experts.onnx"):
        assert len({card.files[name], *(fold.card.files[name] for fold in folds)}) == 4
    assert all(fold.card.operating_points == card.operating_points for fold in folds)


def test_training_on_without_held_out_patients_keeps_the_thresholds(model, tmp_path):
    settings = {"validation_share": 0, "steps": 2, "proposer_steps": 2}
    later = train(tmp_path / "model", settings=settings, start_from=model).card
    assert later.files["experts.onnx"] != model.card.files["experts.onnx"]
    assert later.operating_points == model.card.operating_points
    assert later.base.validation_share == model.card.recipe.validation_share > 0
    exemplars = [
        np.load(path / "memory.npz")["places"] for path in (model.path, tmp_path / "model")
    ]
    assert [len(set(places)) for places in exemplars] == [8, 8]  # each lesion is kept once
