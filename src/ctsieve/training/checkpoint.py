"""The state of an optimisation on disk, as plain arrays. Nothing is pickled."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ctsieve.store.arrays import Arrays, load_arrays, save_arrays


@dataclass
class Progress:
    """How far an optimisation has come, and the whole training's time limit when it last ran."""

    steps: int = 0
    seconds: float = 0.0
    waited_seconds: float = 0.0
    checks: int = 0
    best_loss: float | None = None
    checks_since_best: int = 0
    finished: bool = False
    limit_seconds: float = math.inf

    @property
    def data_wait_share(self) -> float:
        return self.waited_seconds / self.seconds if self.seconds else 0.0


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
    """A network, its optimiser, its best weights so far and its progress.

    `sampling` has whatever the batches depend on that changes during training.
    """

    module: nn.Module
    optimiser: torch.optim.Optimizer
    progress: Progress = field(default_factory=Progress)
    best: dict[str, Tensor] = field(default_factory=dict)
    sampling: Arrays = field(default_factory=dict)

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
        save_arrays(path, arrays | {"progress": json.dumps(asdict(self.progress))})

    def restore(self, path: Path) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        stored = load_arrays(path)
        self.progress = _progress(stored.pop("progress"))
        for key, values in stored.items():
            group, _, name = key.partition(":")
            groups.setdefault(group, {})[name] = torch.from_numpy(values)
        self.module.load_state_dict(groups.pop("module"))
        self.best = groups.pop("best", {})
        self.sampling.update({name: v.numpy() for name, v in groups.pop("sampling", {}).items()})
        torch.set_rng_state(groups.pop("torch")["rng"])
        moments = {int(number): state for number, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        # A file keeps no memory layout, and a fused step pairs values by their place in memory.
        for weights, state in self.optimiser.state.items():
            for name, values in state.items():
                if values.ndim and values.shape == weights.shape:
                    state[name] = torch.empty_like(weights).copy_(values)
