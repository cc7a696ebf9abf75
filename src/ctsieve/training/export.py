"""Turn a PyTorch module into an ONNX graph, and keep its weights for fine-tuning."""

from __future__ import annotations

import copy
import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn

from ctsieve.candidates.proposer import DEPTH_MULTIPLE
from ctsieve.core.errors import CtsieveError
from ctsieve.networks.building import weights_path
from ctsieve.store.arrays import save_arrays
from ctsieve.store.atomic import atomic_write
from ctsieve.training.planar import make_planar

TOLERANCE = 2e-3
OPSET = 17


def export_graph(
    module: nn.Module,
    example: torch.Tensor,
    path: Path,
    *,
    input_name: str,
    output_name: str,
    dynamic_axes: Mapping[int, str],
    planar: bool = True,
) -> None:
    """Write `module` as ONNX, after checking that ONNX Runtime computes what PyTorch does.

    `dynamic_axes` names the free axes of the input. With `planar`, 3D convolutions become 2D ones.
    """
    exported = copy.deepcopy(module).cpu().eval()
    example, graph = example.cpu(), io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is ten times as quick as the newer one and records no source paths.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            exported,
            (example,),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[input_name],
            output_names=[output_name],
            dynamic_axes={input_name: dict(dynamic_axes)},
        )
    model = onnx.load_from_string(graph.getvalue())
    if planar:
        make_planar(model, DEPTH_MULTIPLE)
    content = model.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    # A trace can freeze a size that should be free, so check another size too.
    larger = example
    for axis in dynamic_axes:
        larger = torch.cat([larger, larger.flip(-1)], axis)
    for sample in (example, larger):
        with torch.no_grad():
            expected = exported(sample).numpy()
        actual = session.run(None, {input_name: sample.contiguous().numpy()})[0]
        if actual.shape != expected.shape or not np.allclose(
            actual, expected, rtol=TOLERANCE, atol=TOLERANCE
        ):
            raise CtsieveError(
                f"{path.name}: ONNX Runtime and PyTorch disagree, so no model was written. "
                "If the training loss was not finite, lower the learning rate."
            )
    state = {name: value.numpy() for name, value in exported.state_dict().items()}
    save_arrays(weights_path(path), state)
    with atomic_write(path) as temporary:
        temporary.write_bytes(content)
