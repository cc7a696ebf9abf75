"""The node beside a real Orthanc: its delay, how fast it receives, and whether it stays level.

All of it runs in a network of its own, with DCMTK's storescu as the sender.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import psutil

from benchmarks.speed.row import Row
from ctsieve.geometry.resampling import rescaled
from ctsieve.node.status import node_status, tally
from ctsieve.node.store import open_store
from ctsieve.phantoms import make_phantom
from tests.batch.builders import write_model
from tests.dicom_files import save, write_series
from tests.node.programs import (
    NODE_PORT,
    ORTHANC_PORT,
    NodeProcess,
    Orthanc,
    in_namespace,
    missing_for_orthanc,
    system_program,
)
from tests.node.studies import slices, volume, wait_for

SHAPE, REPEATS, QUIET_SECONDS = (300, 512, 512), 3, 10
STUDIES, SENDERS = 200, 4
PORTS = {"CTSIEVE": NODE_PORT, "ORTHANC": ORTHANC_PORT}


def run(work: Path) -> list[Row]:
    if missing := missing_for_orthanc():
        return [Row(f"Skipped: needs {missing}", "")]
    done = in_namespace(__name__, work, stdout=subprocess.PIPE, check=True)
    return [Row(*cells) for cells in json.loads(done.stdout)]


def store_seconds(title: str, folder: Path) -> float:
    start = time.perf_counter()
    words = [
        system_program("storescu"),
        "+sd",
        "-aec",
        title,
        "127.0.0.1",
        str(PORTS[title]),
        folder,
    ]
    subprocess.run(words, check=True)
    return time.perf_counter() - start


def full_size(work: Path, orthanc: Orthanc) -> list[Row]:
    """With the bundled model. Each scan goes to Orthanc, and then to the node."""
    scan = make_phantom("lung-nodule", 0).source
    scan = rescaled(scan, scan.spacing_mm * scan.hu.shape / np.array(SHAPE))
    ours, theirs, delays, drafts = [], [], [], []
    flags = "--send-to", Orthanc.address, "--priors-from", Orthanc.address
    with (
        NodeProcess(work / "store", *flags, "--quiet-seconds", QUIET_SECONDS) as node,
        open_store(node.store) as store,
    ):
        for number in range(1, REPEATS + 1):
            named = replace(scan, id=f"chest {number}")
            folder = write_series(named, work / "scan", PatientID=f"P{number}")
            os.sync()
            theirs.append(store_seconds("ORTHANC", folder))
            ours.append(store_seconds("CTSIEVE", folder))
            last_at = store.queue.value("SELECT max(last_image_at) FROM studies")
            wait_for(lambda: tally(store.queue).studies.keys() <= {"ready", "done"})
            drafts.append(time.time() - last_at)
            wait_for(lambda: not node_status(store.queue).waiting)
            delays.append(time.time() - last_at - QUIET_SECONDS)
            assert len(orthanc.results("SR")) == number
        assert tally(store.queue).outcomes == {"findings flagged": REPEATS}
    node_rate, orthanc_rate = (SHAPE[0] / statistics.median(each) for each in (ours, theirs))
    return [
        Row(
            f"300 slices: from the end of a quiet time of {QUIET_SECONDS} s until the archive has "
            "all results, median and worst",
            f"{statistics.median(delays):.2f} s; {max(delays):.2f} s",
        ),
        Row(
            "From the last image until the results are drafted",
            f"{statistics.median(drafts):.1f} s",
        ),
        Row(
            "Receiving uncompressed slices, each on the disk before its answer",
            f"{node_rate:.0f} slices/s",
            f"Orthanc: {orthanc_rate:.0f} slices/s",
            f"{node_rate / orthanc_rate:.2f}",
        ),
    ]


def many(work: Path, orthanc: Orthanc) -> list[Row]:
    """Tiny chests and a tiny model. One study in ten is 76 images, and the others one each."""
    for number in range(STUDIES):
        save((slices if number % 10 == 0 else volume)(f"tiny {number}"), work / f"tiny/{number}")
    flags = "--send-to", Orthanc.address, "--priors-from", Orthanc.address, "--quiet-seconds", 1
    (work / "node.toml").write_text("patience_seconds = 600")
    flags += "--model", write_model(work / "model"), "--config", work / "node.toml"
    samples, start = [], time.perf_counter()
    with NodeProcess(work / "many", *flags) as node, open_store(node.store) as store:
        main = psutil.Process(node.process.pid)
        for part in np.array_split(np.arange(STUDIES), 4):
            with ThreadPoolExecutor(SENDERS) as senders:
                list(senders.map(lambda n: store_seconds("CTSIEVE", work / f"tiny/{n}"), part))
            for count in part + 1:
                wait_for(lambda count=count: tally(store.queue).studies.get("done", 0) >= count)
            wait_for(lambda: not node_status(store.queue).waiting)
            workers = main.children(recursive=True)
            samples.append(
                (
                    main.memory_info().rss >> 20,
                    sum(each.memory_info().rss for each in workers) >> 20,
                    sum(any("llvmlite" in m.path for m in w.memory_maps()) for w in workers),
                    sum(each.num_fds() for each in (main, *workers)),
                )
            )
        assert tally(store.queue).objects == {Orthanc.address: {"sent": 3 * STUDIES}}
    names = (
        "the node's MiB",
        "its workers' MiB",
        "workers that have loaded Numba",
        "open files of them all",
    )
    return [
        Row(
            f"{STUDIES} tiny studies from {SENDERS} senders", f"{time.perf_counter() - start:.0f} s"
        ),
        *(
            Row(f"After each quarter of them: {name}", "; ".join(map(str, values)))
            for name, values in zip(names, zip(*samples, strict=True), strict=True)
        ),
    ]


if __name__ == "__main__":
    with Orthanc(Path(sys.argv[1], "orthanc")) as archive:
        rows = [row for part in (full_size, many) for row in part(Path(sys.argv[1]), archive)]
    print(json.dumps(list(map(astuple, rows))))
