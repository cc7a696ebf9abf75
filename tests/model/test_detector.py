import pickle
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

import ctsieve
from ctsieve.evaluation.matching import hits
from ctsieve.geometry.resampling import rescaled
from ctsieve.phantoms import make_phantom


@pytest.fixture(scope="module")
def model():
    return ctsieve.load_model()


@pytest.fixture(scope="module")
def case():
    return make_phantom("lung-nodule", 0)


@pytest.fixture(scope="module")
def found(model, case):
    return model.detect(case.source)


def test_each_nodule_of_a_phantom_is_flagged_once(case, found):
    flagged = found.take(found.flagged)
    assert hits(flagged, case.lesions).sum(axis=0).tolist() == [1] * len(case.lesions)
    assert len(flagged) <= len(case.lesions) + 2
    assert found.status == "ok"
    assert (np.diff(found.probabilities) <= 0).all()


def test_flagged_findings_are_measured(case, found):
    rows = hits(found, case.lesions).argmax(axis=0)
    assert np.allclose(found.diameters_mm[rows], case.lesions.diameters_mm, rtol=0.3)
    assert set(np.flatnonzero(found.flagged)) <= set(found.outlines)


def test_scoring_the_candidates_in_any_order_equals_detection(model, case, found):
    points = model.candidates(case.source).centres_mm[::-1]
    scored = model.score(case.source, points)
    assert np.array_equal(scored.centres_mm, points)
    assert np.allclose(
        model.rank(case.source, scored).probabilities, found.probabilities, atol=1e-5
    )


def test_a_flipped_simpleitk_image_gives_the_same_findings(model, case, found):
    scan = case.source
    image = sitk.GetImageFromArray(scan.hu)
    image.SetSpacing(scan.spacing_mm[::-1].tolist())
    image.SetOrigin(scan.affine[:3, 3].tolist())
    again = pickle.loads(pickle.dumps(model)).detect(sitk.DICOMOrient(image, "SRA"))
    assert np.allclose(again.centres_mm[again.flagged], found.centres_mm[found.flagged], atol=0.1)
    assert np.allclose(again.probabilities[:5], found.probabilities[:5], atol=0.01)


def test_a_scan_without_lung_is_not_clear(model):
    hu = np.full((40, 60, 60), -1000)
    hu[:, 10:50, 10:50] = 40
    empty = model.detect((hu, np.diag([2.0, 2, 2, 1])))
    assert (len(empty), empty.status) == (0, "limited")
    assert "no lung" in empty.limits[0]


def test_slices_thicker_than_any_in_training_are_in_the_status(model, case):
    thick = rescaled(case.source, (10, *case.source.spacing_mm[1:]))
    assert any("10 mm apart" in limit for limit in model.candidates(thick).limits)


def test_points_outside_the_scan_are_refused(model, case):
    with pytest.raises(ctsieve.InputError, match="outside the scan"):
        model.score(case.source, [[9000.0, 0, 0]])


def test_an_unknown_rate_lists_the_stored_ones(model):
    with pytest.raises(ctsieve.InputError, match=r"0\.125, 0\.25"):
        model.threshold(3)


def test_detection_does_not_import_torch():
    program = (
        "import sys, ctsieve, ctsieve.cli.main, ctsieve.phantoms as p;"
        "assert len(ctsieve.load_model().detect(p.make_phantom('lung-nodule', 0).source));"
        "assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
