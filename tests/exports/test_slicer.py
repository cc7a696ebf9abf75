import json

import numpy as np
import pytest

from ctsieve.exports.slicer import write_markups
from tests.exports.exports import ORIGIN, findings_in
from tests.small_scans import small_scan


def test_markups_hold_the_flagged_findings_in_lps(tmp_path):
    findings = findings_in(small_scan())
    write_markups(tmp_path / "a.mrk.json", findings, ORIGIN)
    (markup,) = json.loads((tmp_path / "a.mrk.json").read_text())["markups"]
    assert (markup["type"], markup["coordinateSystem"]) == ("Fiducial", "LPS")
    positions = np.array([point["position"] for point in markup["controlPoints"]])
    assert positions == pytest.approx(findings.centres_mm[:2], abs=1e-3)
