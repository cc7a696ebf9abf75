"""Slips of the header are noticed, and nothing else is."""

from dataclasses import replace

import numpy as np
import pytest

from ctsieve import Dataset, InputError, Scan, load_model, read_dataset, read_scan, train
from ctsieve.anatomy.header_checks import header_conflicts, scan_limits
from ctsieve.datasets.checks import check_case
from ctsieve.datasets.checks.inspection import CheckOptions, inspect
from ctsieve.datasets.layouts import write_dataset
from ctsieve.io.scans import as_scan
from ctsieve.phantoms import make_phantom
from tests.anatomy.header_checks.changes import HARMLESS, RAS, SLIPS, part, rearranged
from tests.batch.builders import write_model
from tests.dicom_files import enhanced, save, slices, write_series
from tests.small_scans import small_scan, write_volume


@pytest.fixture(scope="module")
def phantom():
    return make_phantom("lung-nodule").source


@pytest.fixture(scope="module", params=["phantom", "LIDC-IDRI-0013", "QIN-LUNG-01-0007"])
def chest(request):
    if request.param == "phantom":
        return request.getfixturevalue("phantom")
    return read_scan(request.getfixturevalue("shared") / f"data/scans/{request.param}.zip")


def test_each_slip_is_named(chest):
    said = {name: " ".join(header_conflicts(slip(chest))) for name, (slip, _) in SLIPS.items()}
    assert {name: text for name, text in said.items() if SLIPS[name][1] not in text} == {}


def test_harmless_changes_raise_no_doubt(chest):
    said = {name: header_conflicts(change(chest)) for name, change in HARMLESS.items()}
    assert {name: doubts for name, doubts in said.items() if doubts} == {}


@pytest.mark.parametrize("task", ["lymph-node", "bone-lesion", "colon-polyp"])
def test_an_abdomen_is_judged_by_its_spine(task):
    scan = make_phantom(task).source
    assert header_conflicts(scan) == ()
    assert "spine lies in front" in header_conflicts(rearranged(scan, flips=(1, 2)))[0]


def test_a_spacing_of_one_counts_only_with_a_second_sign(phantom):
    ones = rearranged(phantom, spacing_mm=np.ones(3))
    assert header_conflicts(ones) == ()
    rows, columns = (512 - size for size in ones.hu.shape[1:])
    hu = np.pad(ones.hu[::4], ((0, 0), (0, rows), (0, columns)), constant_values=-1024)
    assert "holds defaults" in header_conflicts(replace(ones, hu=hu))[0]


def test_a_crop_is_never_doubted(phantom):
    cube = part(phantom, (0.4, 0.7), (0.4, 0.7), (0.1, 0.3)).hu.clip(-500, 200)
    assert header_conflicts(Scan.from_array(cube, np.eye(4))) == ()


def test_doubts_are_logged_and_can_be_overruled(phantom, tmp_path, caplog):
    turned = rearranged(phantom, flips=(1, 2))
    path = write_volume(turned, tmp_path / "a.nii")
    assert scan_limits(read_scan(path, trust_header=True)) == ()
    assert scan_limits(as_scan((turned.hu, turned.affine), trust_header=True)) == ()
    assert not caplog.records
    assert "spine lies in front" in scan_limits(read_scan(path))[0]
    assert "warning: a: The spine lies in front" in caplog.text and "--trust-header" in caplog.text


@pytest.mark.parametrize(
    ("tags", "words"),
    [
        ({"ImageType": ["DERIVED", "SECONDARY", "AXIAL", "MINIP"]}, "projections"),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP"]}, "projections"),
        ({"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED", "MIN IP"]}, "projections"),
        ({"ImageType": ["DERIVED", "SECONDARY"], "SeriesDescription": "Ax mip8"}, "projections"),
        ({"SliceThickness": 10}, "slab 10 mm thick"),
        ({"SeriesDescription": "Thins for MIP"}, None),
        ({"ImageType": ["DERIVED", "SECONDARY", "MPR"], "SeriesDescription": "Midpelvis"}, None),
        ({"SliceThickness": 5}, None),
    ],
)
def test_a_series_that_calls_itself_a_slab_is_limited(tags, words, tmp_path):
    folder = write_series(small_scan(), tmp_path, **tags)
    assert [words in limit for limit in scan_limits(read_scan(folder))] == [True] * bool(words)
    assert scan_limits(read_scan(folder, trust_header=True)) == ()


def test_enhanced_ct_has_its_own_word_for_a_projection(tmp_path):
    save([enhanced(small_scan(), VolumeBasedCalculationTechnique="MAX_IP")], tmp_path)
    assert "projections" in scan_limits(read_scan(tmp_path))[0]


@pytest.mark.parametrize(("absent", "limits"), [(1, 0), (4, 1)])
def test_a_filled_gap_that_can_hide_a_nodule_is_a_limit(absent, limits, tmp_path):
    images = list(slices(small_scan()))
    save(images[:6] + images[6 + absent :], tmp_path)
    found = scan_limits(read_scan(tmp_path, allow_gaps=True, trust_header=True))
    assert ["gap of 10 mm" in limit for limit in found] == [True] * limits


def test_nibabels_affine_given_as_lps_limits_the_result(phantom, tmp_path):
    model = load_model(write_model(tmp_path / "model"))
    slipped = phantom.hu, RAS @ phantom.affine
    assert model.detect((phantom.hu, phantom.affine)).status == "ok"
    assert "spine lies in front" in model.detect(slipped).limits[0]
    assert "spine lies in front" in model.candidates(Scan.from_array(*slipped)).limits[0]
    assert model.detect(as_scan(slipped, trust_header=True)).status == "ok"


def test_check_and_train_stop_at_a_doubted_scan_of_a_data_set(tmp_path):
    sound = make_phantom("lung-nodule")
    clipped = replace(sound.source, hu=sound.source.hu.clip(None, 400))
    data = tmp_path / "data"
    write_dataset(data, [replace(sound, source=clipped)])
    (problem,) = [p for p in inspect(data, CheckOptions(tmp_path)).problems if p.is_error]
    assert "above 400 HU" in problem.text and "--trust-header" in problem.text
    assert inspect(data, CheckOptions(tmp_path, trust_header=True)).passed
    (case,) = read_dataset(data).cases
    (warning,) = inspect(case.source.path, CheckOptions(tmp_path)).problems
    assert "above 400 HU" in warning.text and not warning.is_error
    other = make_phantom("lung-nodule", number=1)
    with pytest.raises(InputError, match="above 400 HU"):
        train(Dataset((case, other)), output=tmp_path / "model")
    (trusted,) = read_dataset(data).trusting_headers().cases
    check_case(trusted, clipped)
    assert read_scan(trusted.source).trust_header
