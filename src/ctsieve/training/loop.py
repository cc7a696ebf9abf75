"""The optimisation loop of every network: timed, logged, checkpointed and stopped early."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from ctsieve.core.errors import CtsieveError
from ctsieve.networks.devices import half_precision, is_gpu
from ctsieve.store.arrays import Arrays
from ctsieve.training.batching import batches_for
from ctsieve.training.checkpoint import Checkpoint
from ctsieve.training.schedule import Progress, Schedule, warm_cosine

log = logging.getLogger(__name__)
Batch = TypeVar("Batch")

SAVE_EVERY_SECONDS = 60.0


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

    `batch(step, share)` runs on several threads or, for a GPU, in other processes. So it should
    seed itself from the step, and it must pickle.
    `rate(step, share)` scales each group's learning rate; `share` is the part of the schedule done.
    `validate()` gives a loss at each check, and the best weights are kept. `between(check)` runs
    after each check but the last, for work such as mining. What it changes for the batches
    belongs in `sampling`, which is saved and restored with the weights.
    An optimisation that has ended goes on if it has since been given more time or steps.
    """
    device = next(module.parameters()).device
    half = half_precision(device)
    scaler = torch.amp.GradScaler(device.type, enabled=half == torch.float16)
    rates = [group["lr"] for group in optimiser.param_groups]
    state = Checkpoint(module, optimiser, scaler, sampling={} if sampling is None else sampling)
    _take_up(name, state, checkpoint, schedule, validate)
    progress = state.progress
    start, saved = time.monotonic() - progress.seconds, progress.seconds
    losses: list[Tensor] = []
    module.train()
    on_gpu = is_gpu(device) and not progress.finished
    with closing(batches_for(batch, schedule, on_gpu=on_gpu)) as batches:
        while not progress.finished:
            asked = time.monotonic()
            current, share = batches.take(progress), schedule.share_used(progress)
            progress.waited_seconds += time.monotonic() - asked
            for group, full in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = full * rate(progress.steps, share)
            with torch.autocast(device.type, half, enabled=half is not None):
                value = loss(current)
            _step(state, value, clip_norm)
            losses.append(value.detach().float())
            progress.steps += 1
            progress.seconds = time.monotonic() - start
            due = int(schedule.share_used(progress) * schedule.checks)
            if due > progress.checks:
                progress.checks = due
                _check(name, state, schedule, float(torch.stack(losses).nanmean()), validate)
                losses.clear()
                if between and not progress.finished:
                    between(due)
                    batches.renew()
                module.train()
            if progress.finished or progress.seconds - saved > SAVE_EVERY_SECONDS:
                state.save(checkpoint)
                saved = progress.seconds
    if state.best:
        module.load_state_dict(state.best)
    module.eval()
    return progress


def _step(state: Checkpoint, loss: Tensor, clip_norm: float | None) -> None:
    state.optimiser.zero_grad()
    state.scaler.scale(loss).backward()
    if clip_norm is not None:
        state.scaler.unscale_(state.optimiser)
        nn.utils.clip_grad_norm_(state.module.parameters(), clip_norm)
    state.scaler.step(state.optimiser)
    state.scaler.update()


def _take_up(
    name: str,
    state: Checkpoint,
    checkpoint: Path,
    schedule: Schedule,
    validate: Callable[[], float] | None,
) -> None:
    if checkpoint.exists():
        state.restore(checkpoint)
        log.info("%s: going on from step %d", name, state.progress.steps)
    progress = state.progress
    is_extended = progress.steps > 0 and schedule.is_longer_than(progress)
    if is_extended or not progress.finished:
        progress.limit_seconds, progress.limit_steps = schedule.budget.limit_seconds, schedule.steps
    if is_extended:
        _extend(state, schedule, validate)
        state.save(checkpoint)


def _extend(state: Checkpoint, schedule: Schedule, validate: Callable[[], float] | None) -> None:
    """Go back to the point of the longer schedule that the work so far amounts to."""
    progress = state.progress
    progress.checks = int(schedule.share_used(progress) * schedule.checks)
    progress.finished = progress.checks >= schedule.checks
    # The learning rate rises again, so gains show only once it has fallen: no early stop.
    progress.checks_since_best = -schedule.checks
    if state.best and validate:
        state.module.load_state_dict(state.best)
        state.module.eval()
        with torch.no_grad():
            progress.best_loss = validate()  # the held-out examples may be others by now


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
