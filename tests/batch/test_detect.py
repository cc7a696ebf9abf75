import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ctsieve import load_model
from ctsieve.batch import examine as job
from ctsieve.batch.run import open_run
from ctsieve.core.errors import InputError
from ctsieve.core.scan import Scan
from ctsieve.model.detector import Model
from tests import dicom_files
from tests.batch.builders import ORIGIN_MM, SPACING_MM, make_chest, rows_of, statuses, write_chest

pytestmark = pytest.mark.usefixtures("read", "nodules")


def centre(row):
    return [float(row[f"coord{axis}"]) for axis in "XYZ"]


def write_series(folder, seed, **tags):
    affine = np.diag([SPACING_MM] * 3 + [1])
    affine[:3, 3] = ORIGIN_MM
    scan = Scan.from_array(make_chest(seed).hu, affine, id=f"series {seed}")
    folder.mkdir(parents=True)
    images = list(dicom_files.slices(scan, **tags))
    for number, image in enumerate(images):
        image.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    return images[0].SeriesInstanceUID


def test_findings_lie_on_the_nodules(ctsieve, nodules):
    ran = ctsieve("detect scans -o out")
    assert ran.status == 0 and "scans/a.nii: 1 flagged finding" in ran.out
    flagged = [row for row in rows_of(Path("out/findings.csv")) if row["flagged"] == "True"]
    assert [(row["seriesuid"], row["side"]) for row in flagged] == [("a", "left"), ("b", "left")]
    np.testing.assert_allclose([centre(row) for row in flagged], list(nodules.values()), atol=0.01)
    run = open_run("out")
    assert run.scan_ids == ("a", "b") and run.info["task"] == "lung-nodule"
    outline = run.findings("b").outlines[0]
    middle_mm = (outline.affine @ [*np.argwhere(outline.mask).mean(axis=0), 1])[:3]
    np.testing.assert_allclose(middle_mm, nodules["b"], atol=0.5)
    assert run.read_scan("b").sample(nodules["b"]) == 30


def test_a_scans_key_follows_its_content_and_nothing_else(ctsieve):
    ctsieve("detect scans -o out")
    Path("scans").rename("moved")
    write_chest(Path("moved/b.nii"), 2)
    ctsieve("detect moved -o later --all-views")
    first, later = open_run("out"), open_run("later")
    assert first.scan_key("a") == later.scan_key("a")
    assert len({first.scan_key("a"), first.scan_key("b"), later.scan_key("b")}) == 3
    assert [scan["key"] for scan in first.info["scans"]] == [*map(first.scan_key, "ab")]


def test_scans_in_one_zip_have_keys_of_their_own(ctsieve):
    ctsieve(f"detect {dicom_files.zipped('scans', 'all.zip')} -o out")
    assert open_run("out").scan_key("a") != open_run("out").scan_key("b")


def test_the_run_records_the_device_and_the_scans_that_were_trained_on(ctsieve, monkeypatch, model):
    on_gpu = load_model(model)
    on_gpu.detect("scans/a.nii")  # which opens its networks
    object.__setattr__(on_gpu, "device", "cuda")
    monkeypatch.setattr("ctsieve.batch.model_cache.cached_model", lambda *_: on_gpu)
    monkeypatch.setattr(Model, "_proposer", staticmethod(on_gpu._proposers.popitem()[1]))
    monkeypatch.setattr(Model, "has_seen", lambda _, scan, source, picture: source.id == "b")
    for _ in ("examined", "kept"):
        ctsieve("detect scans -o out")
        info = open_run("out").info
        assert (info["options"]["device"], info["device"]) == ("auto", "cuda")
        assert [scan.get("seen_in_training") for scan in info["scans"]] == [None, True]


def test_the_rate_moves_the_flags_but_not_the_scores(ctsieve):
    ctsieve("detect scans/a.nii -o usual")
    ran = ctsieve("detect scans/a.nii -o strict --fp-per-scan 0.125")
    usual, strict = (rows_of(Path(name, "findings.csv"))[0] for name in ("usual", "strict"))
    assert usual["flagged"] == "True" and strict == usual | {"flagged": "False"}
    assert "a.nii: nothing flagged" in ran.out


def test_a_scan_without_lung_is_not_called_clear(ctsieve):
    write_chest(Path("belly.nii"), lungs=False)
    ran = ctsieve("detect belly.nii -o out")
    assert statuses(Path("out")) == {"belly": "limited"}
    assert "LIMITED" in ran.out and "no lung" in ran.out and "flagged" not in ran.out
    assert Path("out/findings.csv").read_text().startswith("seriesuid,coordX,coordY,coordZ,diam")


def test_each_failure_has_one_message_and_no_path_is_shared(ctsieve, monkeypatch):
    home = Path("Jane-Doe")
    write_series(home / "series", 0, PatientName="Jane-Doe")
    write_chest(home / "odd.nii")
    (home / "cut.nii").write_bytes(Path("scans/a.nii").read_bytes()[:9000])
    (home / "Jane-Doe.zip").write_bytes(b"PK\x03\x04 and no more")
    (home / "Jane-Doe.txt").write_text("a letter")
    read_scan = job.read_scan

    def faulty(source, **options):
        if source.id == "odd":
            raise KeyError(str(source.path))
        return read_scan(source, **options)

    monkeypatch.setattr(job, "read_scan", faulty)
    ran = ctsieve("detect Jane-Doe Jane-Doe/absent -o out")
    assert ran.status == 1 and len(ran.errors) == 4 and "Traceback" not in ran.err
    assert all("Jane-Doe" in message for message in ran.errors)
    assert "Jane-Doe.txt" in ran.err
    assert sorted(statuses(Path("out")).values()) == ["failed"] * 4 + ["ok"]
    for name in ("findings.csv", "run.json", "report.html"):
        text = Path("out", name).read_text(encoding="utf-8")
        assert not any(private in text for private in ("Jane", "19500102", str(Path.cwd())))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("absent", "no such file"),
        ("empty", "holds no CT scan"),
        ("scans --model empty", "not a model"),
        ("scans --fp-per-scan 0", "above 0"),
        ("scans --fp-per-scan 3", "Choose one of"),
        ("scans --shard 0/2", "from 1 to N"),
        ("scans --series 9", "has no series"),
    ],
)
def test_unusable_input_leaves_no_run(ctsieve, line, cause):
    Path("empty").mkdir()
    ran = ctsieve(f"detect {line} -o out")
    assert ran.status == 1 and len(ran.errors) == 1 and cause in ran.errors[0]
    assert not Path("out").exists() and not ran.out


@pytest.mark.parametrize("name", ["findings.csv", "report.html", "run.json"])
def test_a_file_of_the_users_is_not_replaced(ctsieve, name):
    Path(name).write_text("[]")
    assert "no ctsieve run in this folder wrote it" in ctsieve("detect scans -o .").errors[0]
    assert Path(name).read_text() == "[]" and not Path("ctsieve-work").exists()


def test_an_error_of_reading_that_quotes_a_path_stays_private(ctsieve, monkeypatch):
    def refusing(source, **_):
        raise InputError("see Jane-Doe/data.raw")

    monkeypatch.setattr(job, "read_scan", refusing)
    assert "Jane-Doe" in ctsieve("detect scans/a.nii -o out").errors[0]
    assert "Jane-Doe" not in Path("out/run.json").read_text()


def test_a_name_cannot_steer_the_terminal(ctsieve):
    Path("scans/a.nii").rename("scans/x\ay.nii")
    assert "x\\x07y.nii: 1 flagged" in ctsieve("detect scans -o out").out


def test_all_views_reaches_the_model(ctsieve, monkeypatch):
    asked, detect = [], Model.detect

    def noting(model, scan, **options):
        asked.append(options["all_views"])
        return detect(model, scan, **options)

    monkeypatch.setattr(Model, "detect", noting)
    ctsieve("detect scans/a.nii -o out")
    ctsieve("detect scans/a.nii -o out --all-views")
    assert asked == [False, True]


def test_a_worker_with_other_code_gives_no_result(ctsieve, monkeypatch):
    builds = iter(["the first worker's", "another's"])
    monkeypatch.setattr(job, "code_key", lambda: next(builds))
    assert "not the one that the run began with" in ctsieve("detect scans/a.nii -o out").errors[0]


def test_a_data_set_gives_the_ids(ctsieve):
    table = "seriesuid,patient_id,path\n007,p,a.nii\n=1+1,q,b.nii\nlost,r,lost.nii\n"
    Path("scans/scans.csv").write_text(table)
    ctsieve("detect scans -o out")
    assert statuses(Path("out")) == {"007": "ok", "=1+1": "ok", "lost": "failed"}
    assert {row["seriesuid"] for row in rows_of(Path("out/findings.csv"))} == {"007", "'=1+1"}


def test_scans_with_one_name_both_keep_their_findings(ctsieve, nodules):
    other = write_chest(Path("more/a.nii"), 2)
    ctsieve("detect scans/a.nii more scans/a.nii -o out")
    rows = [row for row in rows_of(Path("out/findings.csv")) if row["flagged"] == "True"]
    assert len({row["seriesuid"] for row in rows}) == 2
    assert sorted(map(centre, rows)) == sorted([other.tolist(), nodules["a"].tolist()])


def test_series_and_gaps_are_options(ctsieve):
    write_series(Path("study/one"), 0, SeriesNumber=3)
    wanted = write_series(Path("study/two"), 1, SeriesNumber=4)
    Path("study/two/9.dcm").unlink()
    assert "--allow-gaps" in ctsieve("detect study -o out --series 4").errors[0]
    assert ctsieve("detect study -o out --series 4 --allow-gaps").status == 0
    assert list(statuses(Path("out"))) == [wanted]
    assert open_run("out").read_scan(wanted).id == wanted


def test_the_demo_reports_the_truth_beside_its_findings(ctsieve):
    ran = ctsieve("demo -o demo")
    assert ran.status == 0 and Path("demo/report.html").is_file()
    truth = rows_of(Path("demo/ctsieve-work/demo/phantom/annotations.csv"))
    flagged = [row for row in rows_of(Path("demo/findings.csv")) if row["flagged"] == "True"]
    found = sum(
        any(math.dist(centre(n), centre(row)) < float(n["diameter_mm"]) / 2 for row in flagged)
        for n in truth
    )
    assert found > 0 and f"Found {found} of {len(truth)}," in ran.out


def test_a_newer_run_is_neither_read_nor_replaced(ctsieve):
    ctsieve("detect scans/a.nii -o out")
    newer = json.dumps(json.loads(Path("out/run.json").read_text()) | {"format_version": 9})
    Path("out/run.json").write_text(newer)
    with pytest.raises(InputError, match=r"run\.json: .* run format 9"):
        open_run("out")
    assert "format 3" in ctsieve("detect scans/a.nii -o out").errors[0]
    assert Path("out/run.json").read_text() == newer
    with pytest.raises(InputError, match="not a run"):
        open_run("scans")


def test_the_command_itself_loads_no_model_library(model):
    script = (
        "import sys; from ctsieve.cli.main import app; app(sys.argv[1:], standalone_mode=False); "
        "sys.exit(' '.join({'numba', 'onnxruntime', 'scipy', 'torch'} & set(sys.modules)) or 0)"
    )
    words = ["detect", "scans/a.nii", "-o", "out", "--model", model]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert statuses(Path("out")) == {"a": "ok"}
