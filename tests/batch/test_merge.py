import shutil
from pathlib import Path

import pytest

from ctsieve.batch.run import open_run
from ctsieve.core.errors import InputError
from ctsieve.review.dataset import reviewed_dataset
from tests.batch.builders import statuses, write_chest, write_model

pytestmark = pytest.mark.usefixtures("read", "nodules")


@pytest.mark.parametrize("command", ["detect scans", "score scans --candidates list.csv"])
def test_merged_shards_equal_the_whole(ctsieve, nodules, read, command):
    Path("scans/cut.nii").write_bytes(b"not a scan")
    points = {name: ";".join(map(str, nodules[name])).replace(".", ",") for name in "ab"}
    rows = [f"b;{points['b']};0,5;=A1", "cut;1;2;3;;", f"a;{points['a']};0,25;"]
    Path("list.csv").write_text("\n".join(["id;x;y;z;probability;note", *rows]))
    for number in range(1, 5):  # the last is empty
        ctsieve(f"{command} --shard {number}/4 -o part{number}")
    assert read == ["a", "b"]
    assert "lacks shard 2/4" in ctsieve("merge part1 part3 part4 -o merged").errors[0]
    assert ctsieve("merge part4 part3 part2 part1 -o merged").status == 1
    ctsieve(f"{command} -o whole")
    for table in Path("whole").glob("*.csv"):
        assert Path("merged", table.name).read_bytes() == table.read_bytes()
    assert statuses(Path("merged")) == {"a": "ok", "b": "ok", "cut": "failed"}
    shutil.rmtree("part1")
    assert open_run("merged").findings("a").outlines[0].mask.any()
    read.clear()
    assert len(ctsieve(f"{command} -o merged").errors) == 1
    assert read == []


def test_shards_that_do_not_belong_together_are_refused(ctsieve):
    ctsieve("detect scans --shard 1/2 -o one")
    assert "holds shard 1/2" in ctsieve("detect scans --shard 2/2 -o one").errors[0]
    ctsieve("detect scans --shard 2/2 -o two --fp-per-scan 8")
    assert "different options" in ctsieve("merge one two -o all").errors[0]
    write_chest(Path("scans/0.nii"))
    ctsieve("detect scans --shard 2/2 -o two")
    assert "from other scans" in ctsieve("merge one two -o all").errors[0]
    assert not Path("all").exists()


def test_runs_of_different_models_are_not_merged(ctsieve):
    ctsieve("detect scans/a.nii -o one")
    ctsieve("detect scans/b.nii -o two --model", write_model(Path("other"), intercept=-1))
    assert "different models" in ctsieve("merge one two -o all").errors[0]


def test_a_result_beats_another_runs_failure(ctsieve):
    ctsieve("detect scans -o whole")
    Path("scans/b.nii").write_bytes(b"not a scan")
    ctsieve("detect scans -o broken")
    for parts in ("whole broken", "broken whole"):
        ctsieve(f"merge {parts} -o all")
        assert statuses(Path("all")) == {"a": "ok", "b": "ok"}


def test_an_edited_scored_list_is_not_merged(ctsieve):
    Path("list.csv").write_text("seriesuid,x,y,z\na,90,-20,-280\n")
    ctsieve("score scans/a.nii --candidates list.csv -o one")
    scored = Path("one/scored.csv")
    scored.write_text(scored.read_text().replace("-280", "-290"))
    assert "edited since its run" in ctsieve("merge one -o all").errors[0]


def test_two_scans_with_one_id_are_not_merged(ctsieve):
    write_chest(Path("more/a.nii"), 2)
    ctsieve("detect scans/a.nii -o one")
    ctsieve("detect more -o two")
    assert "a different scan with the id a" in ctsieve("merge one two -o all").errors[0]


def test_verdicts_on_a_merged_run_keep_the_test_split(ctsieve):
    """The scans lie outside their data set, and a clash changes the test scan's id."""
    Path("set").mkdir()
    Path("set/scans.csv").write_text("seriesuid,patient_id,path,split\nb,P,../scans/a.nii,test\n")
    for number in (1, 2):
        ctsieve(f"detect set scans/b.nii --shard {number}/2 -o part{number}")
    ctsieve("merge part1 part2 -o out")
    run = open_run("out")
    (scan_id,) = (name for name in run.scan_ids if run.source(name).path.name == "a.nii")
    Path("verdicts.csv").write_text(f"seriesuid,x,y,z,verdict\n{scan_id},90,-20,-280,accept\n")
    (case,) = reviewed_dataset("out", "verdicts.csv").cases
    assert scan_id != "b" and (case.patient_id, case.split) == ("P", "test")
    Path("set").rename("moved")
    with pytest.raises(InputError, match="no longer there"):
        reviewed_dataset("out", "verdicts.csv")


def test_candidate_lists_merge_too(ctsieve):
    for number in (1, 2, 3):
        ctsieve(f"candidates scans --shard {number}/3 -o {number}.csv")
    ctsieve("candidates scans -o whole.csv")
    assert ctsieve("merge 3.csv 2.csv 1.csv -o merged.csv").status == 0
    assert Path("merged.csv").read_bytes() == Path("whole.csv").read_bytes()
