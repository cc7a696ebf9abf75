"""A model's networks as plain functions: ONNX Runtime runs them on the CPU, and PyTorch on CUDA."""

from __future__ import annotations

from ctypes.util import find_library
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ctsieve.candidates.proposer import DEPTH_MULTIPLE
from ctsieve.core.devices import check_device
from ctsieve.core.errors import InputError
from ctsieve.measure.window import SIZE
from ctsieve.recipe import Recipe
from ctsieve.views.grids import view_shape
from ctsieve.workers.graphs import Graph as Graph
from ctsieve.workers.graphs import as_function, onnx_session
from ctsieve.workers.threads import thread_count

# For all views of one candidate. With less, a scan's networks are done before PyTorch has loaded.
FLOPS_WORTH_A_GPU = 1e10
TOLERANCE = 2e-3


def device_used(device: str, flops: float) -> str:
    """`cpu` or `cuda`: where networks that spend so much on a candidate will run.

    If CUDA does not work, `cuda` is an error and `auto` is the CPU.
    """
    check_device(device)
    if device == "cpu" or (device == "auto" and not (flops >= FLOPS_WORTH_A_GPU and _may_be_gpu())):
        return "cpu"
    if find_spec("torch") is None:
        raise InputError(
            "a CUDA device is used through PyTorch, which is not installed. "
            "Run `pip install torch`, or pass --device cpu."
        )
    from ctsieve.networks.devices import is_gpu, torch_device

    return "cuda" if is_gpu(torch_device(device)) else "cpu"


@cache
def _may_be_gpu() -> bool:
    """Whether PyTorch and NVIDIA's driver are installed, which is quick to find out."""
    return find_spec("torch") is not None and any(map(find_library, ("cuda", "nvcuda")))


def open_graph(path: Path, threads: int | None = None) -> Graph:
    """On the CPU."""
    content, count = path.read_bytes(), threads or thread_count()
    try:
        return as_function(onnx_session(content, count))
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{path}: damaged model: ONNX Runtime cannot load it.") from error


def open_proposer(path: Path, recipe: Recipe, device: str, threads: int | None = None) -> Graph:
    if device == "cpu":
        return open_graph(path, threads)
    from ctsieve.networks.runners import proposer_runner

    return _checked(proposer_runner(path, recipe), path, (1, 1, DEPTH_MULTIPLE, 24, 28))


def open_experts(path: Path, recipe: Recipe, experts: int, device: str) -> Graph:
    """On the CPU it uses one thread, as does the outliner."""
    if device == "cpu":
        return open_graph(path, 1)
    from ctsieve.networks.runners import experts_runner

    return _checked(experts_runner(path, recipe, experts), path, (3, *view_shape(recipe)))


def open_outliner(path: Path, device: str) -> Graph:
    if device == "cpu":
        return open_graph(path, 1)
    from ctsieve.networks.runners import outliner_runner

    return _checked(outliner_runner(path), path, (1, 3, SIZE, SIZE, SIZE))


def _checked(network: Graph, path: Path, shape: tuple[int, ...]) -> Graph:
    """The network, once it has given what its graph gives. The thresholds hold only for that."""
    noise = np.random.default_rng(0).random(shape, np.float32)
    if not np.allclose(network(noise), open_graph(path, 1)(noise), TOLERANCE, TOLERANCE):
        raise InputError(f"{path}: this network gives other values on CUDA. Pass --device cpu.")
    return network
