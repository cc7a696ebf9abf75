from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import ctsieve
from ctsieve import Dataset, InputError, Marks, Scan, load_recipe
from ctsieve.training import stages as pipeline
from ctsieve.training.calibration import operating_points
from ctsieve.training.data.cache import open_stored, store_scan
from ctsieve.training.data.labels import FALSE, UNKNOWN, label_marks, real_boost, training_labels
from ctsieve.training.held_out import HeldOut
from ctsieve.training.job import divide
from ctsieve.training.proposer.batches import CropSampler
from tests.training.lesion_sets import QUICK, ball_case, ball_crop

RECIPE = load_recipe(**QUICK, proposer_spacings_mm=[1.25])


def cube_case(number, **fields):
    """About 40 x 45 x 45 mm around the first ball of a scan."""
    case = ball_case(number)
    scan, ball = case.source, case.lesions.take([0])
    first = np.rint(scan.to_index(ball.centres_mm[0])).astype(int) - (10, 18, 18)
    first = first.clip(0)
    affine = scan.affine.copy()
    affine[:3, 3] = scan.to_mm(first)
    hu = scan.hu[tuple(slice(a, a + n) for a, n in zip(first, (21, 37, 37), strict=True))]
    name = f"cube-{number}"
    ball = Marks.of(name, ball.centres_mm, diameters_mm=10)
    cube = Scan.from_array(hu, affine, id=name)
    return replace(case, id=name, source=cube, lesions=ball, sub_volume=True, **fields)


def stored(case, folder):
    store_scan(case.source, folder / case.id, RECIPE, mirrored=case.sub_volume)
    return open_stored(case, folder / case.id, part=0)


def job_for(monkeypatch, tmp_path, cases, **options):
    def stop(job, _prepared):
        raise KeyboardInterrupt(job)

    monkeypatch.setattr(pipeline, "first_tier_of", stop)
    with pytest.raises(KeyboardInterrupt) as stopped:
        ctsieve.train(Dataset(tuple(cases)), output=tmp_path / "model", **options)
    return stopped.value.args[0]


def test_cubes_and_patches_train_a_model_with_a_3d_expert(tmp_path):
    cubes = Dataset(tuple(cube_case(n) for n in range(4)))
    small = {"cross_fit": False, "volume_widths": (4, 4, 4), "view_pixels": 16}
    slices = [
        replace(c.source, hu=c.source.hu[10:11], affine=np.eye(4)[:, [2, 1, 0, 3]])
        for c in cubes.cases
    ]
    patches = [
        SimpleNamespace(
            patient_id=f"p{n}", scan_id="", split="", is_lesion=n % 2 == 0, scan=slices[n % 4]
        )
        for n in range(8)
    ]
    model = ctsieve.train(
        cubes, output=tmp_path / "model", recipe="volume", settings=QUICK | small, patches=patches
    )
    assert model.view_probabilities(cubes.cases[0].source, cubes.cases[0].lesions).shape == (
        1,
        6,
        2,
    )
    assert all(point.extrapolated for point in model.card.operating_points)
    assert not model.card.validation  # no whole scan, so no rate per scan was measured


def test_masks_of_cubes_train_an_outliner_that_later_models_inherit(tmp_path, monkeypatch):
    monkeypatch.setattr("ctsieve.training.job.LEAST_OUTLINES", 2)
    uid, rows = "1.2.826.0.1.3680043.8.498.77", []
    for n in range(3):
        crop = ball_crop(tmp_path, f"p{n}", background_hu=-850, lesion_hu=20 * n)
        rows.append(f"c{n},{uid}{n},p{n},{crop.image.name},{crop.mask.name},100,-50,30,10")
    header = "cube,seriesuid,patient_id,image,mask,coordX,coordY,coordZ,diameter_mm"
    (tmp_path / "cubes.csv").write_text("\n".join([header, *rows]))
    lung = {"region": "lung", "window_hu": (-1000, 400), "cross_fit": False, "experts": 1}
    model = ctsieve.train(
        tmp_path, output=tmp_path / "model", settings=QUICK | lung | {"outliner_steps": 2}
    )
    assert (model.card.trained_on.scans, model.card.trained_on.sub_volumes) == (0, 3)
    assert model.has_seen(replace(ball_case(0).source, id=f"{uid}1"))
    later = ctsieve.train(
        ctsieve.read_dataset(tmp_path), output=tmp_path / "later", start_from=model
    )
    assert later.card.files["outliner.onnx"] == model.card.files["outliner.onnx"]


def test_a_cube_goes_on_in_its_mirror_image_where_nothing_is_taught(tmp_path):
    cube = stored(cube_case(0), tmp_path)
    scan, wide = cube.scan(), cube.continued("scan")
    inside, beyond = scan.to_mm([(10, 18, 33), (10, 18, 39)])
    assert wide.sample([beyond]) == pytest.approx(scan.sample([inside]), abs=0.01)
    clear = cube.is_clear_of_edges(scan.to_mm([(10, 18, 33), (10, 18, 34), (1, 18, 18)]))
    assert clear.tolist() == [True, False, False]
    sampler = CropSampler([cube], RECIPE, 0)
    taught = [t.negative.mean() for step in range(10) for t in sampler.batch(step).targets]
    assert 0.1 < np.mean(taught) < 0.35  # the interior of a crop is 0.51 of it


def test_a_cube_counts_towards_a_threshold_by_its_volume(tmp_path):
    def held(case, probabilities):
        points = case.lesions.centres_mm[0] + [[0, 14, n] for n in range(len(probabilities))]
        marks = Marks.of(case.id, points, probabilities=probabilities, columns={"weight": 1.0})
        return HeldOut(stored(case, tmp_path), marks)

    # Of one patient, so that no margin for the spread between patients applies.
    cubes = [held(cube_case(n, patient_id="one"), [0.9 - n / 10]) for n in range(4)]
    assert cubes[0].scan.searched_ml() == pytest.approx(34 * 39 * 39 / 1000)
    # Four cubes are a fortieth of a chest, so even 8 false positives per scan allow none.
    assert operating_points(cubes, RECIPE, extrapolated=False)[-1].threshold == pytest.approx(0.9)


def test_a_test_patient_is_left_out_through_the_scan_that_a_cube_was_cut_from(
    monkeypatch, tmp_path
):
    scans = [ball_case(0), ball_case(1, split="test")]
    cubes = Dataset((cube_case(5, cut_from="scan-1"), cube_case(6), cube_case(7, split="test")))
    job = job_for(monkeypatch, tmp_path, scans, cubes=cubes)
    assert [case.id for case in job.cases] == ["scan-0", "cube-6"]


def test_a_list_to_leave_out_has_to_mean_somebody(monkeypatch, tmp_path):
    cases, crops = [ball_case(n) for n in range(3)], [ball_crop(tmp_path, "donor")]
    job = job_for(monkeypatch, tmp_path, cases, crops=crops, leave_out=["PATIENT-0 ", "scan-1"])
    assert [case.id for case in job.cases] == ["scan-2"]
    with pytest.raises(InputError, match="none of the patients to leave out"):
        ctsieve.train(Dataset(tuple(cases)), output=tmp_path / "model", leave_out=["patient_0"])


@pytest.mark.parametrize("seed", range(5))
def test_both_halves_get_whole_scans_among_many_cubes(seed):
    cubes = [replace(ball_case(0), patient_id=f"p{n}", sub_volume=True) for n in range(20)]
    parts = divide([ball_case(0), ball_case(1), *cubes], 0.5, seed, blended=False)
    assert {parts["patient-0"], parts["patient-1"]} == {0, 1}


def test_only_unlikely_places_are_presumed_healthy_and_never_for_a_figure():
    case = ball_case(0, fully_annotated=False)
    marks = Marks.of(case.id, [[900, 0, 0], [950, 0, 0]], columns={"logit": [-1.0, 1.0]})
    presuming = RECIPE.changed(presume_healthy=True)
    assert training_labels(marks, case, presuming).tolist() == [FALSE, UNKNOWN]
    assert training_labels(marks, case, RECIPE).tolist() == [UNKNOWN, UNKNOWN]
    assert label_marks(marks, case, presuming).tolist() == [UNKNOWN, UNKNOWN]


@pytest.mark.parametrize(("count", "share"), [(5, 0.05), (300, 0.5), (3000, 0.72)])
def test_real_lesions_are_drawn_the_more_the_more_there_are(count, share):
    real = np.arange(count + 9000) < count
    boost = real_boost(real)
    assert boost[real].sum() / boost.sum() == pytest.approx(share)
