"""ONNX graphs as plain functions, and the device that runs them."""

from __future__ import annotations

import io
import logging
from contextlib import redirect_stdout
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np

from ctsieve.core.errors import InputError
from ctsieve.workers.graphs import CUDA, as_function, onnx_session
from ctsieve.workers.graphs import Graph as Graph
from ctsieve.workers.threads import thread_count


class _Once(logging.Filter):
    """Each worker process tries CUDA for itself, and passes on the same warning."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self.said
        self.said.add(record.getMessage())
        return is_new


log = logging.getLogger(__name__)
log.addFilter(_Once())

# cuDNN is first needed by a convolution, so only running a real network shows that CUDA works.
TRIAL_GRAPH = Path(__file__).parent / "bundled" / "lung-nodule" / "proposer.onnx"
TRIAL_VOXELS = 32

# The two packages write into one folder, so removing only one of them breaks the other.
REINSTALL = (
    "Run `pip uninstall -y onnxruntime onnxruntime-gpu` and then "
    '`pip install "onnxruntime-gpu[cuda,cudnn]"`'
)


@cache
def device_used(device: str) -> str:
    """`cpu` or `cuda`: where networks will run when asked for `auto`, `cpu` or `cuda`.

    CUDA is tried once in a process. If it does not work, `cuda` is an error and `auto` is the CPU,
    with a warning if the GPU package is installed.
    """
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device {device!r}. Choose auto, cpu or cuda.")
    if device == "cpu":
        return "cpu"
    obstacle = _cuda_obstacle()
    if not obstacle:
        return "cuda"
    if device == "cuda":
        raise InputError(f"{obstacle}, or pass --device cpu.")
    if _is_installed("onnxruntime-gpu"):
        log.warning("Using the CPU, because %s, or pass --device cpu.", obstacle)
    return "cpu"


def open_graph(path: Path, device: str = "cpu", threads: int | None = None) -> Graph:
    used, content, count = device_used(device), path.read_bytes(), threads or thread_count()
    try:
        session = onnx_session(content, used, count)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{path}: damaged model: ONNX Runtime cannot load it.") from error
    if used == "cuda" and CUDA not in session.get_providers():
        raise InputError(
            f"{path}: CUDA works, but could not take this network. Free the GPU's memory, "
            "use fewer workers, or pass --device cpu."
        )
    return as_function(session)


@cache
def _cuda_obstacle() -> str:
    """Why CUDA cannot be used and what to do about it, or nothing if it can."""
    import onnxruntime

    with redirect_stdout(io.StringIO()) as printed:  # ONNX Runtime prints its reasons
        if _is_installed("onnxruntime-gpu") or CUDA in onnxruntime.get_available_providers():
            onnxruntime.preload_dlls()  # finds the CUDA and cuDNN that pip or PyTorch installed
        if CUDA not in onnxruntime.get_available_providers():
            if _is_installed("onnxruntime-gpu") and _is_installed("onnxruntime"):
                return f"onnxruntime is installed over onnxruntime-gpu, hiding CUDA. {REINSTALL}"
            return f"ONNX Runtime finds no CUDA device, as this is its CPU build. {REINSTALL}"
        try:
            if _runs_on_cuda():
                return ""
        except Exception as error:
            printed.write(str(error))
    reason = " ".join(printed.getvalue().replace("*", "").split()) or "it fell back to the CPU"
    return (
        f"ONNX Runtime cannot start CUDA ({reason}). Check that `nvidia-smi` lists a GPU and that "
        'the libraries are there (`pip install "onnxruntime-gpu[cuda,cudnn]"`)'
    )


def _runs_on_cuda() -> bool:
    session = onnx_session(TRIAL_GRAPH.read_bytes(), "cuda", 1)
    if CUDA not in session.get_providers():
        return False
    given = session.get_inputs()[0]
    shape = [1, *(size if isinstance(size, int) else TRIAL_VOXELS for size in given.shape[1:])]
    session.run(None, {given.name: np.zeros(shape, np.float32)})
    return True


def _is_installed(package: str) -> bool:
    return any(True for _ in metadata.distributions(name=package))
