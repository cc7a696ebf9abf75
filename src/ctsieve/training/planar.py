"""Rewrite a graph's 3D convolutions as sums of 2D ones, which compute the same values.

ONNX Runtime has a vectorised memory layout for 2D convolutions alone, and keeps it only as long as
nothing is cut out of a map. So a volume becomes a list of planes, each a map of its own, and a
plane's neighbours are simply other maps.

A volume of no fixed depth is cut into slabs, which form the batch. Only a slab's first and last
plane then need a neighbour from another slab.
"""

from __future__ import annotations

from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Planes = list[str]


def make_planar(model: onnx.ModelProto, slab: int) -> None:
    """Change `model` in place. If its input's depth is free, it must be a multiple of `slab`."""
    graph = model.graph
    rewriter = _Rewriter(model, slab)
    for node in graph.node:
        rewriter.take(node)
    for output in graph.output:
        rewriter.restore(output.name)
    del graph.node[:], graph.initializer[:]
    graph.node.extend(rewriter.nodes)
    used = {name for node in graph.node for name in node.input}
    graph.initializer.extend(
        numpy_helper.from_array(values, name)
        for name, values in rewriter.constants.items()
        if name in used
    )
    # ONNX Runtime merges a sum into a convolution only if it is told that the sizes agree.
    graph.value_info.extend(
        helper.make_tensor_value_info(
            name, onnx.TensorProto.FLOAT, ["slabs", None, f"{grid}_rows", f"{grid}_columns"]
        )
        for name, grid in rewriter.grids.items()
    )


class _Rewriter:
    """`grids` gives one name to all planes that have the same rows and columns."""

    def __init__(self, model: onnx.ModelProto, slab: int) -> None:
        graph = onnx.shape_inference.infer_shapes(model).graph
        self._sizes = {
            each.name: [size.dim_value for size in each.type.tensor_type.shape.dim]
            for each in (*graph.input, *graph.value_info)
        }
        self._input, self._slab = graph.input[0].name, slab
        self._in_slabs = 0 in self._sizes[self._input][2:3]
        self._planes: dict[str, Planes] = {}
        self._restored: set[str] = set()
        self._numbers = count()
        self.nodes: list[onnx.NodeProto] = []
        self.grids: dict[str, str] = {}
        self.constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}

    def take(self, node: onnx.NodeProto) -> None:
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        kind, inputs, output = node.op_type, list(node.input), node.output[0]
        given = [self._planes.get(name, []) for name in inputs]
        if kind == "Constant" and "value" in options:
            self.constants[output] = numpy_helper.to_array(options["value"])
        elif kind == "Identity" and inputs[0] in self.constants:
            self.constants[output] = self.constants[inputs[0]]
        elif kind == "Conv" and len(options["strides"]) == 3:
            self._planes[output] = self._convolved(inputs, options)
        elif kind in ("Add", "Relu") and all(given):
            self._planes[output] = [self._alike(kind, *each) for each in zip(*given, strict=True)]
        elif kind == "Resize" and given[0] and options["mode"] == b"nearest":
            scales = self.constants[inputs[2]]
            planes = [
                self._op(kind, each, "", scales[[0, 1, 3, 4]], **options) for each in given[0]
            ]
            self._planes[output] = [each for each in planes for _ in range(int(scales[2]))]
        else:
            for name in inputs:
                self.restore(name)
            self.nodes.append(node)

    def restore(self, volume: str) -> None:
        """Put a volume together again, if there are only its planes."""
        if volume not in self._planes or volume in self._restored:
            return
        self._restored.add(volume)
        planes = self._planes[volume]
        batch, rest = self._op("Shape", self._input, end=1), self._op("Shape", planes[0], start=1)
        shape = self._op("Concat", batch, [-1], rest, axis=0)
        stacked = self._op("Reshape", self._op("Concat", *planes, axis=1), shape)
        self.nodes.append(helper.make_node("Transpose", [stacked], [volume], perm=[0, 2, 1, 3, 4]))

    def _convolved(self, inputs: list[str], options: dict[str, Any]) -> Planes:
        volume, weights, bias = inputs[0], self.constants[inputs[1]], inputs[2:]
        depth, stride, pad = weights.shape[2], options["strides"][0], options["pads"][0]
        flat = {"strides": options["strides"][1:], "pads": options["pads"][1:3] * 2}
        if planes := self._planes.get(volume):
            kernels = [self._constant(weights[:, :, n]) for n in range(depth)]
            padded = self._with_neighbours(planes, pad)
            sources = [padded[n : n + depth] for n in range(0, len(padded) - depth + 1, stride)]
        else:
            kernels = [self._constant(weights.reshape(len(weights), -1, *weights.shape[3:]))]
            sources = [[each] for each in self._stacks(volume, weights.shape[1:3], stride, pad)]
        grid = f"grid_{next(self._numbers)}"
        if stride == 1 and depth == 2 * pad + 1 and planes:
            grid = self.grids.get(planes[0], grid)
        results = []
        for source in sources:
            total = ""
            for plane, kernel in zip(source, kernels, strict=True):
                if plane:
                    term = self._op("Conv", plane, kernel, *([] if total else bias), **flat)
                    self.grids[term] = grid
                    total = self._alike("Add", term, total) if total else term
            results.append(total)
        return results

    def _stacks(self, volume: str, kernel: tuple[int, ...], stride: int, pad: int) -> Planes:
        """For each plane of a first convolution, the slices that it sees, as channels."""
        channels, depth = kernel
        size = self._slab if self._in_slabs else self._sizes[volume][2]
        padded = self._op("Pad", volume, [0, 0, pad, 0, 0] * 2)
        slices = self._op("Gather", self._op("Shape", volume), 2)
        firsts = self._op("Unsqueeze", self._op("Range", 0, slices, size), [1])
        shape = self._op("Shape", volume, start=3)
        shape = self._op("Concat", [-1, channels * depth], shape, axis=0)
        starts = range(0, size + 2 * pad - depth + 1, stride)
        picks = [self._op("Add", firsts, start + np.arange(depth)) for start in starts]
        return [self._op("Reshape", self._op("Gather", padded, p, axis=2), shape) for p in picks]

    def _with_neighbours(self, planes: Planes, pad: int) -> Planes:
        """`pad` more at each end: those of the adjoining slabs, or blanks for zeros."""
        if not (pad and self._in_slabs):
            return [""] * pad + planes + [""] * pad
        before = [self._op("Pad", each, [1, 0, 0, 0, -1, 0, 0, 0]) for each in planes[-pad:]]
        after = [self._op("Pad", each, [-1, 0, 0, 0, 1, 0, 0, 0]) for each in planes[:pad]]
        return before + planes + after

    def _alike(self, kind: str, first: str, *others: str) -> str:
        name = self._op(kind, first, *others)
        self.grids[name] = self.grids[first]
        return name

    def _op(self, kind: str, *inputs: Any, **options: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = f"planar_{next(self._numbers)}"
        self.nodes.append(helper.make_node(kind, names, [name], **options))
        return name

    def _constant(self, values: Any) -> str:
        name = f"planar_{next(self._numbers)}"
        self.constants[name] = np.asarray(values)
        return name
