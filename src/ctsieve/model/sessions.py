"""ONNX graphs as plain functions."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctsieve.core.errors import InputError
from ctsieve.workers.threads import thread_count

Graph = Callable[[NDArray[np.float32]], NDArray[np.float32]]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
NO_CUDA = "ONNX Runtime finds no CUDA device. Install onnxruntime-gpu, or pass --device cpu."


def providers_for(device: str) -> list[str]:
    """ONNX Runtime's providers for `auto`, `cpu` or `cuda`. A missing device is an error."""
    import onnxruntime

    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device {device!r}. Choose auto, cpu or cuda.")
    present = CUDA in onnxruntime.get_available_providers()
    if device == "cuda" and not present:
        raise InputError(NO_CUDA)
    return [CUDA, CPU] if present and device != "cpu" else [CPU]


def open_graph(path: Path, device: str = "cpu", threads: int | None = None) -> Graph:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or thread_count()
    options.log_severity_level = 3
    # Idle threads that spin would take the cores from the sampling kernel between two runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Scans differ in size, so a plan for one would only hold on to memory.
    options.enable_mem_pattern = False
    # TF32 keeps ten bits, which would move scores between devices.
    providers = [
        (name, {"use_tf32": "0"} if name == CUDA else {}) for name in providers_for(device)
    ]
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(f"{path}: damaged model: ONNX Runtime cannot load it.") from error
    if device == "cuda" and CUDA not in session.get_providers():
        raise InputError(NO_CUDA)
    name = session.get_inputs()[0].name
    return lambda values: session.run(None, {name: values})[0]
