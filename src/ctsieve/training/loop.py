"""The optimisation loop of every network: timed, logged, checkpointed and stopped early."""

from __future__ import annotations

import logging
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from ctsieve.core.errors import CtsieveError, InputError
from ctsieve.store.arrays import Arrays
from ctsieve.training.budget import Budget
from ctsieve.training.checkpoint import Checkpoint, Progress
from ctsieve.workers.threads import map_threads, thread_count

log = logging.getLogger(__name__)
Batch = TypeVar("Batch")

SAVE_EVERY_SECONDS = 60.0
# PyTorch's idle threads spin for a while after a step, so batches are made in bursts.
BURST_SECONDS, MOST_BATCHES = 0.4, 16
MOST_BATCH_THREADS = 4  # more would only wait for Python's lock


def torch_device(name: str) -> torch.device:
    """The device for `auto`, `cpu` or `cuda`. Asking for one that is absent is an error."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device {name!r}. Choose auto, cpu or cuda.")
    available = name != "cpu" and torch.cuda.is_available()
    if name == "cuda" and not available:
        raise InputError(
            "PyTorch finds no CUDA device. Install its CUDA build, or pass --device cpu."
        )
    return torch.device("cuda" if available else "cpu")


def half_precision(device: torch.device) -> torch.dtype | None:
    """The type for mixed precision. A CPU gains only if it multiplies bfloat16 natively."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


@dataclass(frozen=True)
class Schedule:
    """It ends after `steps`, or sooner if it has to fit into the budget's seconds.

    It is checked `checks` times, and stops once `patience` checks in a row brought no gain.
    """

    steps: int
    budget: Budget = field(default_factory=Budget)
    checks: int = 10
    patience: int = 4

    @staticmethod
    def filling(budget: Budget, steps: int) -> Schedule:
        """As long as the budget, or else of `steps`."""
        return Schedule(sys.maxsize if budget.is_limited else steps, budget)

    def share_used(self, progress: Progress, ahead: int = 0) -> float:
        by_time = progress.seconds / max(self.budget.seconds, 1e-3)
        return min(1.0, max((progress.steps + ahead) / self.steps, by_time))


def warm_cosine(_step: int, share: float) -> float:
    """A short rise, then a cosine fall to nearly nothing."""
    return min(1.0, 0.1 + share / 0.03) * (0.01 + 0.495 * (1 + math.cos(math.pi * share)))


def optimise(
    name: str,
    module: nn.Module,
    optimiser: torch.optim.Optimizer,
    schedule: Schedule,
    *,
    batch: Callable[[int, float], Batch],
    loss: Callable[[Batch], Tensor],
    checkpoint: Path,
    rate: Callable[[int, float], float] = warm_cosine,
    validate: Callable[[], float] | None = None,
    between: Callable[[int], None] | None = None,
    sampling: Arrays | None = None,
    clip_norm: float | None = None,
) -> Progress:
    """Train `module` in place, going on from `checkpoint` if that exists.

    `batch(step, share)` runs on several threads at once, and should seed itself from the step.
    `rate(step, share)` scales each group's learning rate; `share` is the part of the schedule done.
    `validate()` gives a loss at each check, and the best weights are kept. `between(check)` runs
    after each check but the last, for work such as mining. What it changes for the batches
    belongs in `sampling`, which is saved and restored with the weights.
    An optimisation that has ended goes on if the training's time limit has been raised since.
    """
    device = next(module.parameters()).device
    half = half_precision(device)
    scaler = torch.amp.GradScaler(device.type, enabled=half == torch.float16)
    rates = [group["lr"] for group in optimiser.param_groups]
    state = Checkpoint(module, optimiser, sampling={} if sampling is None else sampling)
    if checkpoint.exists():
        state.restore(checkpoint)
        log.info("%s: going on from step %d", name, state.progress.steps)
    progress = state.progress
    if progress.steps and schedule.budget.limit_seconds > progress.limit_seconds:
        _extend(state, schedule, validate)
        state.save(checkpoint)
    elif not progress.finished:
        progress.limit_seconds = schedule.budget.limit_seconds
    start, saved = time.monotonic() - progress.seconds, progress.seconds
    losses: list[Tensor] = []
    module.train()
    ready: list[Batch] = []
    while not progress.finished:
        if not ready:
            asked = time.monotonic()
            ready = _batches(batch, schedule, progress)
            progress.waited_seconds += time.monotonic() - asked
        share, current = schedule.share_used(progress), ready.pop(0)
        for group, full in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = full * rate(progress.steps, share)
        with torch.autocast(device.type, half, enabled=half is not None):
            value = loss(current)
        optimiser.zero_grad()
        scaler.scale(value).backward()
        if clip_norm is not None:
            scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(module.parameters(), clip_norm)
        scaler.step(optimiser)
        scaler.update()
        losses.append(value.detach().float())
        progress.steps += 1
        progress.seconds = time.monotonic() - start
        due = int(schedule.share_used(progress) * schedule.checks)
        if due > progress.checks:
            progress.checks = due
            ready.clear()  # `between` may change what is drawn
            _check(name, state, schedule, float(torch.stack(losses).nanmean()), validate)
            losses.clear()
            if between and not progress.finished:
                between(due)
            module.train()
        if progress.finished or progress.seconds - saved > SAVE_EVERY_SECONDS:
            state.save(checkpoint)
            saved = progress.seconds
    if state.best:
        module.load_state_dict(state.best)
    module.eval()
    return progress


def _extend(state: Checkpoint, schedule: Schedule, validate: Callable[[], float] | None) -> None:
    """Go back to the point of the longer schedule that the work so far amounts to."""
    progress = state.progress
    progress.limit_seconds = schedule.budget.limit_seconds
    progress.checks = int(schedule.share_used(progress) * schedule.checks)
    progress.finished = progress.checks >= schedule.checks
    # The learning rate rises again, so gains show only once it has fallen: no early stop.
    progress.checks_since_best = -schedule.checks
    if state.best and validate:
        state.module.load_state_dict(state.best)
        state.module.eval()
        with torch.no_grad():
            progress.best_loss = validate()  # the held-out examples may be others by now


def _batches(
    batch: Callable[[int, float], Batch], schedule: Schedule, progress: Progress
) -> list[Batch]:
    """Those of the next few steps, while the network rests.

    Beside a step they would hold up one of PyTorch's threads, and all the others wait for that.
    """
    threads = min(thread_count(), MOST_BATCH_THREADS)
    rounds = int(BURST_SECONDS * progress.steps / max(progress.waited_seconds, 1e-6)) // threads
    next_check = -(-schedule.steps * (progress.checks + 1) // schedule.checks)
    count = min(threads * max(1, rounds), MOST_BATCHES, next_check - progress.steps)
    return map_threads(
        lambda ahead: batch(progress.steps + ahead, schedule.share_used(progress, ahead)),
        range(max(1, count)),
        threads,
    )


def _check(
    name: str,
    state: Checkpoint,
    schedule: Schedule,
    training_loss: float,
    validate: Callable[[], float] | None,
) -> None:
    if not math.isfinite(training_loss):
        raise CtsieveError(f"{name}: the loss is not finite. Lower the recipe's learning rate.")
    progress, note = state.progress, ""
    state.module.eval()
    if validate:
        with torch.no_grad():
            loss = validate()
        note = f", validation {loss:.4f}"
        progress.checks_since_best += 1
        if progress.best_loss is None or loss < progress.best_loss:
            progress.best_loss = loss
            progress.checks_since_best = min(0, progress.checks_since_best)
            state.best = {key: value.clone() for key, value in state.module.state_dict().items()}
    stalled = progress.checks_since_best >= schedule.patience
    progress.finished = stalled or progress.checks >= schedule.checks
    log.info(
        "%s: %3.0f%%, step %d, %.0f s, loss %.4f%s%s",
        name,
        100 * schedule.share_used(progress),
        progress.steps,
        progress.seconds,
        training_loss,
        note,
        "; stopped early" if stalled else "",
    )
