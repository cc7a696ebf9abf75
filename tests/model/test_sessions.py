"""Choosing a device. ONNX Runtime's GPU build is imitated around real sessions on the CPU."""

import logging

import onnxruntime
import pytest

from ctsieve.core.errors import InputError
from ctsieve.model import sessions
from ctsieve.model.sessions import TRIAL_GRAPH, device_used, open_graph
from ctsieve.workers.graphs import CPU, CUDA


@pytest.fixture
def machine(monkeypatch, caplog):
    """Call it to say what is installed and what fails. It returns the list of what then happens."""
    monkeypatch.setattr(logging.getLogger("ctsieve"), "propagate", True)
    monkeypatch.setattr(sessions.log.filters[0], "said", set())

    def set_up(packages=("onnxruntime-gpu",), fails=None):
        events = []

        class Session(onnxruntime.InferenceSession):
            def __init__(self, content, options, providers):
                self.on_cuda = providers[0] == (CUDA, {"use_tf32": "0"})
                events.append("open on cuda" if self.on_cuda else "open on cpu")
                if self.on_cuda and fails == "opening":
                    print("EP Error libcublasLt.so.13: cannot open shared object file")
                    self.on_cuda = False
                super().__init__(content, options, [CPU])

            def get_providers(self):
                return [CUDA, CPU] if self.on_cuda else [CPU]

            def run(self, *arguments):
                if self.on_cuda and fails == "running":
                    raise RuntimeError("CUDNN_STATUS_NOT_INITIALIZED")
                events.append("run")
                return super().run(*arguments)

        offered = [CPU] if "onnxruntime" in packages else [CUDA, CPU]
        monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: offered)
        monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: events.append("preload"))
        monkeypatch.setattr(sessions, "_is_installed", packages.__contains__)
        return events

    for remembered in (device_used, sessions._cuda_obstacle):
        remembered.cache_clear()
    yield set_up
    for remembered in (device_used, sessions._cuda_obstacle):
        remembered.cache_clear()


def test_cuda_is_tried_once_after_its_libraries_are_loaded(machine):
    events = machine()
    assert [device_used(name) for name in ("auto", "cuda", "auto")] == ["cuda"] * 3
    open_graph(TRIAL_GRAPH, "auto")
    assert events == ["preload", "open on cuda", "run", "open on cuda"]


def test_asking_for_the_cpu_leaves_the_gpu_alone(machine):
    events = machine()
    open_graph(TRIAL_GRAPH, "cpu")
    assert events == ["open on cpu"]


@pytest.mark.parametrize(
    ("installation", "cause"),
    [
        ({"fails": "opening"}, "libcublasLt"),
        ({"fails": "running"}, "CUDNN_STATUS"),
        ({"packages": ("onnxruntime", "onnxruntime-gpu")}, "installed over onnxruntime-gpu"),
    ],
)
def test_broken_cuda_is_an_error_if_asked_for_and_else_one_warning(
    machine, caplog, capsys, installation, cause
):
    events = machine(**installation)
    with pytest.raises(InputError, match=f"{cause}.*--device cpu"):
        device_used("cuda")
    assert device_used("auto") == "cpu"
    open_graph(TRIAL_GRAPH, "auto")
    sessions.log.warning("%s", caplog.messages[0])  # as it arrives from a worker process
    assert [cause in message for message in caplog.messages] == [True]
    assert events.count("open on cuda") <= 1 and events[-1] == "open on cpu"
    assert capsys.readouterr().out == ""


def test_the_cpu_package_runs_without_a_word_and_says_how_to_get_cuda(machine, caplog):
    machine(packages=("onnxruntime",))
    assert device_used("auto") == "cpu" and not caplog.messages
    with pytest.raises(InputError, match="pip uninstall -y onnxruntime onnxruntime-gpu"):
        device_used("cuda")


def test_installed_packages_are_found_by_name():
    assert sessions._is_installed("numpy") and not sessions._is_installed("numpy-gpu")
