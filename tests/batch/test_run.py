"""Reading a run, whole or damaged."""

import os
import shutil
from pathlib import Path

import pandas
import pytest

from ctsieve.batch.run import open_run
from ctsieve.core.errors import InputError
from tests.batch.builders import rows_of, write_chest

pytestmark = pytest.mark.usefixtures("read", "nodules")


def test_a_failed_input_can_be_told_without_its_path_being_passed_on(ctsieve):
    Path("scans/Doe.7z").write_bytes(b"")
    ran = ctsieve("detect scans -o out")
    *_, failed = rows_of(Path("out/ctsieve-work/inputs.csv"))
    assert (failed["status"], failed["path"]) == ("failed", str(Path("scans/Doe.7z").absolute()))
    assert (
        ran.status == 1 and f"{failed['seriesuid']}: FAILED, not examined: scans/Doe.7z" in ran.out
    )
    for name in ("run.json", "report.html"):
        text = Path("out", name).read_text(encoding="utf-8")
        assert "inputs.csv" in text and "Doe.7z" not in text


def test_a_run_as_tables_and_in_words(ctsieve):
    write_chest(Path("scans/007.nii"), lungs=False)
    Path("scans/cut.nii").write_bytes(b"")
    ctsieve("detect scans -o out")
    run = open_run("out")
    assert (
        repr(run)
        == "<Run in 'out': detect lung-nodule; scans: 2 ok, 1 limited, 1 failed; flagged: 2>"
    )
    frame, written = run.to_pandas(), pandas.read_csv("out/findings.csv")
    assert [*frame.columns] == [*written.columns, "status"] and set(frame["status"]) == {"ok"}
    for name in ("seriesuid", "coordZ", "probability", "flagged"):
        assert frame[name].tolist() == written[name].tolist()
    scans = run.to_pandas("scans").set_index("seriesuid")
    assert scans["status"].to_dict() == {"007": "limited", "a": "ok", "b": "ok", "cut": "failed"}
    assert "no lung" in scans.loc["007", "reasons"] and scans.loc["cut", "flagged"] is pandas.NA


@pytest.mark.parametrize("share", [0, 0.5])
def test_any_cut_work_file_gives_a_message_and_is_mended_by_the_same_command(ctsieve, share):
    ctsieve("detect scans/a.nii -o whole")
    files = [path for path in Path("whole/ctsieve-work").rglob("*") if path.is_file()]
    for number, path in enumerate([*files, Path("whole/run.json")]):
        cut = shutil.copytree("whole", Path(f"cut{number}"))
        os.truncate(cut / path.relative_to("whole"), int(share * path.stat().st_size))
        try:
            assert len(open_run(cut).findings("a")) == len(open_run("whole").findings("a"))
        except InputError as error:
            assert "again" in str(error) and ctsieve(f"merge {cut} -o merged").status == 1
        assert ctsieve(f"detect scans/a.nii -o {cut}").status == 0
        assert rows_of(cut / "findings.csv") == rows_of(Path("whole/findings.csv"))
        assert open_run(cut).scan_ids == ("a",)
