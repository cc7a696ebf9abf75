"""ONNX Runtime sessions that share the cores with the rest of the work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Graph = Callable[[NDArray[np.float32]], NDArray[np.float32]]


def onnx_session(content: bytes, threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Idle threads that spin would take the cores from the sampling kernel between two runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Scans differ in size, so a plan for one would only hold on to memory.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def as_function(session: Any) -> Graph:
    """A session with one input and one output."""
    name = session.get_inputs()[0].name
    return lambda values: session.run(None, {name: values})[0]
