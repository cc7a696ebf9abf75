"""The form in which a CT is stored changes neither the scan nor what is flagged in it."""

import numpy as np

from ctsieve import Scan, load_model, read_scan
from ctsieve.phantoms import make_phantom
from tests.dicom_files import write_series, zipped
from tests.small_scans import assert_same, reoriented, write_volume


def test_every_form_gives_the_same_flagged_findings(tmp_path):
    cases = (make_phantom("lung-nodule", seed) for seed in range(10))
    case = next(case for case in cases if len(case.lesions))
    # A slab around the largest nodule is enough, and far quicker than the whole chest.
    whole, nodule_mm = case.source, case.lesions.centres_mm[case.lesions.diameters_mm.argmax()]
    reach = round(30 / whole.spacing_mm[0])
    first = max(round(whole.to_index(nodule_mm)[0]) - reach, 0)
    affine = whole.affine.copy()
    affine[:3, 3] = whole.to_mm((first, 0, 0))
    scan = Scan(whole.hu[first : first + 2 * reach], affine)
    forms = [
        write_series(scan, tmp_path / "dicom"),
        zipped(tmp_path / "dicom", tmp_path / "dicom.zip"),
        write_volume(reoriented(scan, (0, 1, 2), (1, 2)), tmp_path / "flipped.mhd"),
        write_volume(reoriented(scan, (2, 0, 1), (0,)), tmp_path / "permuted.nii"),
    ]
    model, flagged = load_model(), []
    for path in forms:
        assert_same(read := read_scan(path), scan)
        findings = model.detect(read)
        flagged.append(findings.take(findings.flagged))
    assert len(flagged[0]) > 0
    for other in flagged[1:]:
        np.testing.assert_allclose(other.centres_mm, flagged[0].centres_mm, atol=0.1)
        np.testing.assert_allclose(other.probabilities, flagged[0].probabilities, atol=0.01)
