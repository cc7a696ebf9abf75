"""A 3D Slicer point list (.mrk.json)."""

import json
from pathlib import Path

from ctsieve.core.findings import Findings
from ctsieve.exports.flagged import PRODUCT, FlaggedFinding, Origin, flagged_findings
from ctsieve.exports.job import ScanExport, Written, refuse_to_replace
from ctsieve.store.atomic import atomic_write
from ctsieve.version import __version__

# Slicer recognises the format by this name. It does not fetch it.
SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
TABLES: dict[str, list[str]] = {}


def export_scan(job: ScanExport) -> Written:
    path = job.path(".mrk.json")
    refuse_to_replace(path, is_our_markups)
    with atomic_write(path) as temporary:
        write_markups(temporary, job.findings, job.origin)
    return Written([path])


def write_markups(path: Path, findings: Findings, origin: Origin) -> None:
    points = [
        {
            "id": str(finding.number),
            "label": finding.label,
            "description": _description(finding),
            "position": finding.centre_mm.round(4).tolist(),
            "positionStatus": "defined",
            "locked": True,  # or a click that is meant to select a point would move it
        }
        for finding in flagged_findings(findings)
    ]
    markup = {
        "type": "Fiducial",
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "controlPoints": points,
        "display": {"glyphType": "Circle2D", "selectedColor": [1.0, 0.8, 0.0]},
    }
    made = {
        "version": __version__,
        "model": origin.model.hash,
        "model_name": str(origin.model),
        "limits": findings.limits,
    }
    document = {"@schema": SCHEMA, "markups": [markup], PRODUCT: made}
    path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def is_our_markups(path: Path) -> bool:
    """Slicer drops our key when it saves, so a list that someone has edited is no longer ours."""
    try:
        return isinstance(json.loads(path.read_bytes())[PRODUCT], dict)
    except (ValueError, KeyError, TypeError):
        return False


def _description(finding: FlaggedFinding) -> str:
    diameter_mm = finding.measures.get("diameter_mm")
    size = "" if diameter_mm is None else f"{diameter_mm:.1f} mm"
    probability = "" if finding.is_added else f"probability {finding.probability:.3f}"
    place = finding.lobe or finding.side
    parts = probability, size, finding.size_note, finding.density, place, finding.review
    return ", ".join(filter(None, parts))
