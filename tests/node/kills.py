"""Kill the node at seeded moments while it receives, works and sends, and check what is left.

    python -m tests.node.kills [--kills 30] [--trouble none|archive-down|full-disk]

That runs against Orthanc, in a network of its own. The tests run it briefly on a fake archive.
"""

import argparse
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from pydicom import dcmread

from ctsieve.node.deliveries import JOINED
from ctsieve.node.status import node_status
from ctsieve.node.store import open_store
from tests.batch.builders import write_model
from tests.node.programs import NODE_PORT, NodeProcess, Orthanc, in_namespace
from tests.node.studies import associate, evidence, is_report, said, slices, wait_for

PHASES = ("receiving", "working", "sending")
UNSENT = (
    f"SELECT count(*) FROM {JOINED} JOIN studies ON study = studies.id "
    "WHERE deliveries.state = 'waiting' AND uid = ?"
)
SETTINGS = "quiet_seconds = 0.5\npatience_seconds = {patience}\n[limits]\nfree_gib = 0\n"


class Scanner:
    """It never sends an acknowledged image again, so one that the node loses stays lost."""

    def __init__(self, images):
        self.owed, self.acknowledged, self.refusals = list(images), [], 0

    def send(self, port, on_image=lambda count: None):
        association = associate(port, self.owed or self.acknowledged)
        with suppress(RuntimeError):  # the association has ended
            if not self.owed:
                association.send_c_store(self.acknowledged[-1])  # only to close properly
            while self.owed:
                on_image(len(self.acknowledged))
                if (status := association.send_c_store(self.owed[0]).get("Status")) != 0:
                    self.refusals += status == 0xA700
                    break
                self.acknowledged.append(self.owed.pop(0))
        association.release()
        return association.is_released and not self.owed


def killing(node, archive, kills, seed, trouble=None):
    """Each study suffers one kill in each phase. `trouble` is a context for each of them."""
    rng, studies, seen = random.Random(seed), [], Counter()

    def ask(query):
        with open_store(node.store) as store:
            return store.queue.value(query, studies[-1][0].StudyInstanceUID)

    def check_disk(scanner):
        folder = node.store / f"node/studies/{ask('SELECT id FROM studies WHERE uid = ?')}/slices"
        held = {each.SOPInstanceUID: each.PixelData for each in map(dcmread, folder.glob("*/*"))}
        assert all(held.get(each.SOPInstanceUID) == each.PixelData for each in scanner.acknowledged)

    def restart(phase, scanner):
        node.kill()
        state, unsent = ask("SELECT state FROM studies WHERE uid = ?"), ask(UNSENT)
        seen[f"kills while {phase}: the study was {state}, with {unsent} objects to send"] += 1
        check_disk(scanner)
        node.start()

    for number in range(kills // len(PHASES)):
        studies.append(slices(f"study {seed} {number}"))
        scanner, phases = Scanner(studies[-1]), trouble or untroubled
        at, timer = rng.randrange(1, 70), threading.Timer(rng.uniform(0, 0.01), node.process.kill)
        with phases("receiving", scanner):
            scanner.send(node.port, lambda count, at=at, t=timer: count == at and t.start())
            restart("receiving", scanner)
        wait_for(lambda scanner=scanner: scanner.send(node.port))
        with phases("working", scanner):
            wait_for(lambda: ask("SELECT state != 'arriving' FROM studies WHERE uid = ?"))
            time.sleep(rng.uniform(0, 0.5))
            restart("working", scanner)
        with phases("sending", scanner):
            wait_for(lambda: ask("SELECT state = 'done' FROM studies WHERE uid = ?"))
            left, latest = rng.randint(1, 3), time.monotonic() + 2
            while ask(UNSENT) > left and time.monotonic() < latest:
                pass
            time.sleep(rng.uniform(0, 0.01))
            restart("sending", scanner)
        seen["images refused for want of room"] += scanner.refusals
    with open_store(node.store) as store:
        wait_for(lambda: not node_status(store.queue).waiting)
        assert node_status(store.queue).failed == []
    results = list({each.SOPInstanceUID: each for each in archive()}.values())
    for study in studies:
        own = [each for each in results if each.StudyInstanceUID == study[0].StudyInstanceUID]
        assert sorted(each.Modality for each in own) == ["OT", "OT", "SR"]
        (report,) = filter(is_report, own)
        assert evidence(report) == {each.SOPInstanceUID for each in study}
        assert "N1" in said(report) and " v2 " not in report.SeriesDescription
    return seen


@contextmanager
def untroubled(phase, scanner):
    yield


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trouble", choices=("none", "archive-down", "full-disk"), default="none")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.inside is None:
        with tempfile.TemporaryDirectory() as folder:
            return in_namespace(__spec__.name, *sys.argv[1:], "--inside", folder).returncode
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    folder, disk = asked.inside, asked.inside / "disk"
    disk.mkdir()
    if asked.trouble == "full-disk":  # a real one, which only this namespace sees
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk], check=True)
    (folder / "node.toml").write_text(SETTINGS.format(patience=60))
    flags = "--config", folder / "node.toml", "--model", write_model(folder / "model")
    flags += "--port", NODE_PORT, "--send-to", Orthanc.address, "--workers", 1
    rng = random.Random(asked.seed)

    @contextmanager
    def archive_down(phase, scanner):
        if phase == "working":
            orthanc.stop()
        yield
        if phase == "sending":
            orthanc.start()

    def fill():
        with suppress(OSError), (disk / "ballast").open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))

    @contextmanager
    def full_disk(phase, scanner):
        """The node meets a full disk in each phase, and is killed while that lasts."""
        kill = node.kill

        def kill_when_full():
            fill()
            if phase == "sending":
                orthanc.process.send_signal(signal.SIGCONT)
            time.sleep(rng.uniform(0.2, 1.5))
            kill()
            (disk / "ballast").unlink()

        if phase == "receiving":
            fill()
            scanner.send(node.port)
            (disk / "ballast").unlink()
        else:
            node.kill = kill_when_full
            orthanc.process.send_signal(signal.SIGSTOP)  # so that objects are left to send
        yield
        node.kill = kill

    trouble = {"archive-down": archive_down, "full-disk": full_disk}.get(asked.trouble)
    node = NodeProcess(disk / "store", *flags, log=folder / "node.log")
    with Orthanc(folder / "orthanc") as orthanc, node:
        try:
            seen = killing(node, orthanc.results, asked.kills, asked.seed, trouble)
        finally:
            lines = (line[20:] for line in node.log.read_text().splitlines())
            print(*Counter(line for line in lines if "error" in line).items(), sep="\n")
    print("No acknowledged image was lost, and each study has one set of results.")
    print(*(f"{count:3d} {what}" for what, count in seen.items()), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
