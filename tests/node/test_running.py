"""Who may call, the limits, the disk, and the settings."""

import gc
import shutil
import socket
import ssl
import struct
import subprocess
import threading
from contextlib import ExitStack, suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from ctsieve import InputError
from ctsieve.node import store as store_module
from ctsieve.node.addresses import Caller
from ctsieve.node.config import load_config
from ctsieve.node.listener import listening_host
from ctsieve.node.status import dismiss
from ctsieve.node.store import held_store
from tests.node.studies import associate, said, send, slices, volume, wait_for


def fetch(node, path):
    try:
        url = f"http://127.0.0.1:{node.node.http_address[1]}{path}"
        with build_opener(ProxyHandler({})).open(url) as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def test_it_listens_on_loopback_unless_told_who_may_call():
    def host(**settings):
        config = load_config(None, settings)
        return listening_host(config, [Caller.parse(each) for each in config.allow])

    # Addresses are only compared here. Nothing is bound, and nobody is called.
    assert host() == host(allow=["A@127.0.0.1"]) == "127.0.0.1"
    assert host(allow=["A@192.0.2.0/24"]) == "0.0.0.0"
    with pytest.raises(InputError, match="who may call"):
        host(bind="0.0.0.0")
    with pytest.raises(InputError, match=r"--allow PACS@127\.0\.0\.1"):
        host(allow=["A@127.0.0.1"], archive={"address": "PACS@127.0.0.1:104"})


def test_only_the_listed_titles_and_hosts_may_call(start):
    node, image = start(allow=["CT1@127.0.0.1", "*@127.0.0.2"]), slices("a")[:1]
    assert send(node.port, image, title="CT1") == [0]
    assert send(node.port, image, title="ANY", bind_address=("127.0.0.2", 0)) == [0]
    assert associate(node.port, image, title="CT2").is_rejected
    assert associate(node.port, image, title="CT1", called="OTHER").is_rejected
    assert send(node.port, image, title="CT1", bind_address=("127.0.0.3", 0)) == [None]


def test_objects_and_associations_past_the_limits_are_refused(start):
    node = start(limits={"object_mib": 0.5, "associations": 2, "free_gib": 0}, http_port=0)
    small = slices("a")
    assert send(node.port, volume("b")) == [None]
    with socket.create_connection(("127.0.0.1", node.port)) as link, suppress(ConnectionResetError):
        link.sendall(struct.pack(">BBL", 1, 0, 0xFFFFFFF0))  # a length that is not to be believed
        assert link.recv(100) == b""
    wait_for(lambda: "ctsieve_node_associations 0.0" in fetch(node, "/metrics")[1])
    first, second, third = (associate(node.port, small) for _ in range(3))
    assert third.is_rejected
    assert {first.send_c_store(image).Status for image in small} == {0}  # over the limit in all
    first.release()
    second.release()


def test_bare_connections_hold_up_nobody_and_leave_nothing_behind(start):
    node, process = start(limits={"associations": 2, "free_gib": 0}), psutil.Process()
    gc.collect()
    threads, files = threading.active_count(), process.num_fds()
    for number in range(100):
        with socket.create_connection(("127.0.0.1", node.port)) as link, suppress(OSError):
            link.sendall(b"GET / HTTP/1.0\r\n\r\n" * (number % 10 == 0))
    wait_for(lambda: threading.active_count() <= threads)
    wait_for(lambda: gc.collect() >= 0 and process.num_fds() <= files)
    with ExitStack() as silent:
        for _ in range(5):
            silent.enter_context(socket.create_connection(("127.0.0.1", node.port)))
        assert send(node.port, slices("a")[:1]) == [0]


def certificate(folder, name):
    """It is its own authority."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key, public = folder / f"{name}.key", folder / f"{name}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", key, "-out", public]
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return public, key


def test_tls_in_both_directions_needs_a_known_certificate(start, archives, tmp_path):
    ours, stranger = certificate(tmp_path, "ours"), certificate(tmp_path, "stranger")

    def context(pair, purpose=ssl.Purpose.SERVER_AUTH):
        made = ssl.create_default_context(purpose, cafile=ours[0])
        made.verify_mode = ssl.CERT_REQUIRED
        if pair:
            made.load_cert_chain(*pair)
        return made

    good, bad = (archives(tls=context(pair, ssl.Purpose.CLIENT_AUTH)) for pair in (ours, stranger))
    node = start(
        tls={"certificate": ours[0], "key": ours[1], "authority": ours[0]},
        destinations=[{"address": each.address, "tls": True} for each in (good, bad)],
    )
    study = volume("a")
    assert send(node.port, study) == [None]
    for pair in (None, stranger):
        assert send(node.port, study, tls_args=(context(pair), "127.0.0.1")) == [None]
    with socket.create_connection(("127.0.0.1", node.port)) as stalled:
        stalled.sendall(b"\x16")
        assert send(node.port, study, tls_args=(context(ours), "127.0.0.1")) == [0]
    assert "N1" in said(good.report())
    node.waits_because("cannot be reached")
    assert bad.received == []


def test_a_full_store_deletes_only_finished_work_and_then_refuses(start, archive):
    # A study takes 1.1 MB, and its results 5.2 MB.
    limits = {"store_gib": 13.1e6 / 2**30, "free_gib": 0}
    node = start(limits=limits, http_port=0)
    send(node.port, first := volume("a"))
    node.settle()
    archive.answer = lambda event: 0xA900
    for name in "bc":
        assert send(node.port, volume(name)) == [0]
        node.settle()
    assert send(node.port, volume("d")) == [0xA700]
    assert sorted(path.name for path in node.store.path.glob("node/studies/*")) == ["2", "3"]
    metrics = fetch(node, "/metrics")[1]
    assert 'ctsieve_node_received_total{fate="no_room"} 1.0' in metrics
    assert f'ctsieve_node_objects{{destination="{archive.address}",state="failed"}} 6.0' in metrics
    assert fetch(node, "/health")[0] == 503
    archive.answer = lambda event: 0
    dismiss(node.store.queue)
    assert send(node.port, first + volume("d")) == [0, 0]
    node.settle()
    assert len(archive.reports()) == 2  # the deleted study is still known
    assert fetch(node, "/health") == (200, "ok\n")


def test_an_image_that_cannot_be_put_on_the_disk_is_not_acknowledged(start, archive, monkeypatch):
    node = start()

    def fail(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(store_module.os, "fsync", fail)
        assert send(node.port, volume("a")) == [0xA700]
    assert node.status.tally.studies == {} and list(node.store.path.glob("node/scratch/*")) == []
    assert send(node.port, volume("a")) == [0]
    archive.report()


def test_a_store_has_one_node_and_is_no_one_elses_folder(tmp_path):
    with held_store(tmp_path / "store"), pytest.raises(InputError, match="another node"):
        held_store(tmp_path / "store").__enter__()
    assert (tmp_path / "store").stat().st_mode & 0o077 == 0
    record = tmp_path / "store/node/store.json"
    record.write_text(record.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(InputError, match="newer node format"):
        held_store(tmp_path / "store").__enter__()
    (tmp_path / "findings.csv").touch()
    with pytest.raises(InputError, match=r"findings\.csv exists"):
        held_store(tmp_path).__enter__()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("quiet = 3", "quiet: there is no such setting"),
        ("quiet_seconds = nan", "quiet_seconds"),
        ("port = ", "is not TOML"),
        ("title = 'A TITLE THAT IS TOO LONG'", "no AE title"),
        ("[[destinations]]\naddress = 'localhost:104'", "TITLE@HOST:PORT"),
        ("[[destinations]]\naddress = 'http://ann:secret@localhost'", "no password"),
        ("[[destinations]]\naddress = 'A@localhost:104'\ntls = true", r"\[tls\]"),
        ("[[destinations]]\naddress = 'A@localhost:104'\nformats = ['pdf']", "'seg', 'sc' or 'sr'"),
        ("[[guidelines]]\nname = 'lung-rads'\nwhen = {Description = '*'}", "no DICOM keyword"),
        ("[[guidelines]]\nname = 'other'", "lung-rads"),
    ],
)
def test_a_wrong_setting_is_named(text, cause, tmp_path):
    (tmp_path / "node.toml").write_text(text)
    with pytest.raises(InputError, match=cause) as error:
        load_config(tmp_path / "node.toml", {})
    assert "secret" not in str(error.value)


def test_flags_win_over_the_file_or_add_to_it_and_paths_lie_beside_it(tmp_path):
    text = "port = 1\ntitle = 'A'\nmodel = 'm'\n[[destinations]]\naddress = 'A@localhost:104'"
    (tmp_path / "node.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    flags = {"port": 2, "title": None, "destinations": [{"address": "B@localhost:104"}]}
    config = load_config(tmp_path / "node.toml", flags)
    assert (config.port, config.title, config.model) == (2, "A", tmp_path / "m")
    assert len(config.destinations) == 2
