"""The state of an optimisation on disk, as plain arrays. Nothing is pickled."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ctsieve.store.arrays import Arrays, load_arrays, save_arrays
from ctsieve.training.schedule import Progress


def checkpoint_of(graph: Path) -> Path:
    return graph.with_suffix(".checkpoint.npz")


def progress_in(checkpoint: Path) -> Progress:
    return _progress(load_arrays(checkpoint)["progress"])


def is_final(graph: Path, limit_seconds: float) -> bool:
    """Whether the graph is there, from a training with at least this much time.

    One that is not is removed, so that it cannot pass for the result of the longer training.
    """
    if graph.exists() and progress_in(checkpoint_of(graph)).limit_seconds < limit_seconds:
        graph.unlink()
    return graph.exists()


def _progress(stored: object) -> Progress:
    return Progress(**json.loads(str(stored)))


@dataclass
class Checkpoint:
    """A network, its optimiser and gradient scaler, its best weights so far and its progress.

    `sampling` has whatever the batches depend on that changes during training.
    """

    module: nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    progress: Progress = field(default_factory=Progress)
    best: dict[str, Tensor] = field(default_factory=dict)
    sampling: Arrays = field(default_factory=dict)

    @property
    def _device(self) -> torch.device:
        return next(self.module.parameters()).device

    def save(self, path: Path) -> None:
        groups = {"module": self.module.state_dict(), "best": self.best}
        groups |= {str(n): state for n, state in self.optimiser.state_dict()["state"].items()}
        arrays: dict[str, Any] = {
            f"{group}:{name}": value.detach().cpu().numpy()
            for group, tensors in groups.items()
            for name, value in tensors.items()
            if isinstance(value, Tensor)
        }
        arrays |= {f"sampling:{name}": values for name, values in self.sampling.items()}
        arrays["torch:rng"] = torch.get_rng_state().numpy()
        if self._device.type == "cuda":
            arrays["torch:cuda_rng"] = torch.cuda.get_rng_state(self._device).numpy()
        arrays["scaler"] = json.dumps(self.scaler.state_dict())
        save_arrays(path, arrays | {"progress": json.dumps(asdict(self.progress))})

    def restore(self, path: Path) -> None:
        """It may have been saved on another kind of device."""
        groups: dict[str, dict[str, Tensor]] = {}
        stored = load_arrays(path)
        self.progress = _progress(stored.pop("progress"))
        if scaling := json.loads(str(stored.pop("scaler", "{}"))):
            self.scaler.load_state_dict(scaling)
        for key, values in stored.items():
            group, _, name = key.partition(":")
            groups.setdefault(group, {})[name] = torch.from_numpy(values)
        self.module.load_state_dict(groups.pop("module"))
        self.best = groups.pop("best", {})
        self.sampling.update({name: v.numpy() for name, v in groups.pop("sampling", {}).items()})
        generators = groups.pop("torch")
        torch.set_rng_state(generators["rng"])
        if self._device.type == "cuda" and "cuda_rng" in generators:
            torch.cuda.set_rng_state(generators["cuda_rng"], self._device)
        moments = {int(number): state for number, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        # A file keeps no memory layout, and a fused step pairs values by their place in memory.
        for weights, state in self.optimiser.state.items():
            for name, values in state.items():
                if values.ndim and values.shape == weights.shape:
                    state[name] = torch.empty_like(weights).copy_(values)
