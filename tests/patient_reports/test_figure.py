import pytest
from typer.testing import CliRunner

from ctsieve import InputError
from ctsieve.batch.run import open_run
from ctsieve.cli.main import app
from ctsieve.exports.drawing import OUTLINE_COLOUR, Plane
from ctsieve.patient_reports.figure import nodule_rows


def test_a_growing_nodule_is_drawn_through_its_exams_at_one_scale(run, report, tmp_path):
    grown = next(row for row in report.nodules if row["change"] == "growing")
    patient, nodule = grown["patient_id"], grown["nodule_id"]
    rows = nodule_rows(report.folder, open_run(run), patient, nodule)
    assert [row.caption[:10] for row in rows] == ["2022-03-07", "2022-09-12"]
    before, after = (row.sections[Plane.AXIAL] for row in rows)
    assert before.field_mm == after.field_mm and before.colour == after.colour == OUTLINE_COLOUR
    assert after.inside.sum() > 1.5 * before.inside.sum()

    words = ["figure", str(report.folder), "--patient", patient, "-o", str(tmp_path / "n.svg")]
    CliRunner().invoke(app, [*words, "--nodule", nodule], catch_exceptions=False)
    assert rows[1].caption in (tmp_path / "n.svg").read_text()
    with pytest.raises(InputError, match=f"--nodule .*{nodule}"):
        CliRunner().invoke(app, [*words, "--nodule", "N99"], catch_exceptions=False)
