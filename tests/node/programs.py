"""The node and Orthanc as real processes, and a network in which Orthanc may run.

Debian's Orthanc listens on every interface, so it starts only where loopback is the only one.
"""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from pydicom import dcmread

from tests.node.studies import PATIENCE_SECONDS, wait_for

ROOT = Path(__file__).resolve().parents[2]
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
SEARCH_PATH = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
# Everything in it ends with its first process, and that with the one that started it.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
NODE_PORT, ORTHANC_PORT, ORTHANC_HTTP_PORT = 11112, 4242, 8042


@cache
def missing_for_orthanc():
    """What this machine lacks, or nothing."""
    programs = ("Orthanc", "storescu", "ip", "unshare")
    if absent := [name for name in programs if not system_program(name)]:
        return ", ".join(absent)
    if not PLUGIN.exists():
        return "Orthanc's DICOMweb plugin"
    return (
        "namespaces" if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode else ""
    )


def system_program(name):
    """pynetdicom puts scripts with the names of DCMTK's programs into Python's environment."""
    found = (shutil.which(name, path=folder) for folder in SEARCH_PATH.split(os.pathsep))
    return next((path for path in found if path and not _is_script(path)), None)


def _is_script(path):
    with Path(path).open("rb") as file:
        return file.read(2) == b"#!"


def in_namespace(module, *arguments, **options):
    """Run a Python module in a network of its own, which has nothing but loopback."""
    shell = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    words = [*UNSHARE, *shell, sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | {"PATH": SEARCH_PATH, "TCP_NODELAY": "1"}  # the last is DCMTK's
    return subprocess.run(words, cwd=ROOT, env=environment, text=True, **options)


def ctsieve(*words):
    command = [sys.executable, "-m", "ctsieve", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def fetch(url, data=None):
    with build_opener(ProxyHandler({})).open(
        Request(url, data), timeout=PATIENCE_SECONDS
    ) as answer:
        return answer.read()


class NodeProcess:
    """`ctsieve node`, which has begun to listen when `start` returns."""

    def __init__(self, store, *flags, log=None):
        self.store, self.log = store, log or store.with_suffix(".log")
        self._words = [sys.executable, "-m", "ctsieve", "node", *map(str, (store, *flags))]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._words, stdout=subprocess.PIPE, stderr=log, text=True
            )
        for line in self.process.stdout:
            if line.startswith("Listening"):
                self.port = int(line.rpartition(":")[2])
                return
        raise AssertionError(self.log.read_text())

    def kill(self):
        with self.process:
            self.process.kill()

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    def status(self):
        return json.loads(ctsieve("node", "status", self.store, "--json").stdout)


class Orthanc:
    address = f"ORTHANC@127.0.0.1:{ORTHANC_PORT}"
    web_address = f"http://127.0.0.1:{ORTHANC_HTTP_PORT}/dicom-web"

    def __init__(self, folder):
        folder.mkdir(parents=True)
        self._folder = folder
        settings = dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(folder / "db")) | {
            "DicomPort": ORTHANC_PORT,
            "HttpPort": ORTHANC_HTTP_PORT,
            "RemoteAccessAllowed": False,
            "Plugins": [str(PLUGIN)],
            "DicomModalities": {
                "ctsieve": ["CTSIEVE", "127.0.0.1", NODE_PORT],
                "viewer": ["VIEWER", "127.0.0.1", NODE_PORT + 1],
            },
        }
        (folder / "orthanc.json").write_text(json.dumps(settings))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "use in_namespace"
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(["Orthanc", self._folder / "orthanc.json"], stderr=log)

        def answers():
            with suppress(OSError):
                return self.ask("/system")

        wait_for(answers)

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE_SECONDS)

    def ask(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        return json.loads(fetch(f"http://127.0.0.1:{ORTHANC_HTTP_PORT}{path}", data))

    def results(self, modality=""):
        """Our objects, without their pixels."""
        query = {"Level": "Series", "Query": {"Manufacturer": "ctsieve", "Modality": modality}}
        files = [
            fetch(f"http://127.0.0.1:{ORTHANC_HTTP_PORT}/instances/{name}/file")
            for series in self.ask("/tools/find", query | {"Expand": True})
            for name in series["Instances"]
        ]
        return [dcmread(io.BytesIO(file), stop_before_pixels=True) for file in files]
