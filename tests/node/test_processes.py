"""The command as a real process: with Orthanc and DCMTK, killed, and on Dask."""

import subprocess
import sys
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from tests.node import kills
from tests.node.programs import NodeProcess, in_namespace, missing_for_orthanc
from tests.node.studies import PATIENCE_SECONDS, said, send, volume, wait_for


@pytest.mark.parametrize("way", ["move", "get", "web"])
def test_a_study_with_a_prior_goes_from_orthanc_to_orthanc(way, model, tmp_path):
    if missing := missing_for_orthanc():
        pytest.skip(f"needs {missing}")
    options = {"capture_output": True, "timeout": 3 * PATIENCE_SECONDS}
    done = in_namespace("tests.node.with_orthanc", way, model, tmp_path, **options)
    log = tmp_path / "store.log"
    assert done.returncode == 0, done.stderr + (log.read_text() if log.exists() else "")


def flags(model, archive, folder):
    (folder / "node.toml").write_text(kills.SETTINGS.format(patience=60))
    ours = "--config", folder / "node.toml", "--model", model, "--port", 0
    return *ours, "--send-to", archive.address


def test_kills_lose_no_image_and_leave_one_set_of_results(model, archive, tmp_path):
    with NodeProcess(tmp_path / "store", *flags(model, archive, tmp_path)) as node:
        kills.killing(node, lambda: archive.received, kills=3, seed=0)


def test_review_follows_the_store_while_the_node_runs(start, archive):
    node = start()
    wait_for((node.store.path / "run.json").exists)
    words = [
        sys.executable,
        "-m",
        "ctsieve",
        "review",
        node.store.path,
        "--no-browser",
        "--port",
        "0",
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as review:
        try:
            address = review.stdout.readline().strip()
            send(node.port, study := volume("a"))
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
            wait_for(lambda: study[0].SeriesInstanceUID.encode() in browser.open(address).read())
        finally:
            review.kill()


def test_the_work_can_go_to_dask(model, archive, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        words = *flags(model, archive, tmp_path), "--scheduler", cluster.scheduler_address
        with NodeProcess(tmp_path / "store", *words) as node:
            send(node.port, volume("a"))
            assert "N1" in said(archive.report())
            assert node.stop() == 0
        assert cluster.workers[0].state.executed_count >= 3
