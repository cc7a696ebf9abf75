"""PyTorch modules as plain functions of arrays, as ONNX Runtime's sessions are on the CPU.

cuDNN plans each convolution anew for each shape that it meets, so inputs are padded to a few.
"""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ctsieve.core.errors import CtsieveError
from ctsieve.networks.building import build_members, load_weights, placed
from ctsieve.networks.devices import full_precision, torch_device
from ctsieve.networks.experts import Ensemble
from ctsieve.networks.outliner import Outliner
from ctsieve.networks.proposer import build_proposer
from ctsieve.recipe import Recipe

Values = NDArray[np.float32]

BLOCK_STEP = 64  # voxels


class Runner:
    """Any number of threads may call it. It leaves the module in the mode that it is in."""

    def __init__(self, module: nn.Module) -> None:
        self._module, self._device = module, next(module.parameters()).device

    def __call__(self, values: Values) -> Values:
        try:
            with full_precision():
                return self._run(torch.tensor(values, device=self._device)).cpu().numpy()
        except torch.OutOfMemoryError as error:
            raise CtsieveError(
                "the GPU ran out of memory. Free it, use fewer workers, or pass --device cpu."
            ) from error

    def _run(self, values: Tensor) -> Tensor:
        raise NotImplementedError


class BatchRunner(Runner):
    """For a network that judges each row alone. Their number is made up to a power of two."""

    def _run(self, values: Tensor) -> Tensor:
        padded = values.new_zeros(1 << (len(values) - 1).bit_length(), *values.shape[1:])
        padded[: len(values)] = values
        return self._module(padded)[: len(values)]


class BlockRunner(Runner):
    """For a network of 3D convolutions, on a block of any size that its strides divide.

    Each convolution is shown zeros beyond the block, so the padding changes nothing within it.
    """

    def _run(self, values: Tensor) -> Tensor:
        sizes = values.shape[2:]
        ends = [end for size in sizes[::-1] for end in (0, -size % BLOCK_STEP)]
        padded = nn.functional.pad(values, ends)
        clear = partial(_clear_beyond, sizes, padded.shape[2])
        with ExitStack() as hooks:
            for layer in self._module.modules():
                if isinstance(layer, nn.Conv3d):
                    hooks.enter_context(layer.register_forward_pre_hook(clear))
            maps = self._module(padded)
        depth, height, width = (size * maps.shape[2] // padded.shape[2] for size in sizes)
        return maps[:, :, :depth, :height, :width].contiguous()


def _clear_beyond(sizes: torch.Size, depth: int, _: nn.Module, inputs: tuple[Tensor]) -> None:
    (maps,) = inputs
    for axis, size in enumerate(sizes, 2):
        maps.movedim(axis, 0)[size * maps.shape[2] // depth :] = 0


def proposer_runner(graph: Path, recipe: Recipe) -> Runner:
    return BlockRunner(_on_gpu(build_proposer(recipe), graph))


def experts_runner(graph: Path, recipe: Recipe, experts: int) -> Runner:
    ensemble = Ensemble(build_members(recipe, experts), pool_odds=recipe.pool_odds)
    return BatchRunner(_on_gpu(ensemble, graph))


def outliner_runner(graph: Path) -> Runner:
    return BatchRunner(_on_gpu(Outliner(), graph))


def _on_gpu(module: nn.Module, graph: Path) -> nn.Module:
    load_weights(module, graph)
    return placed(module.eval(), torch_device("cuda"))
