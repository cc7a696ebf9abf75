"""What a training does on CUDA, with the CPU standing in for the GPU."""

from functools import partial

import numpy as np
import pytest
import torch

import ctsieve
from ctsieve import Dataset, InputError
from ctsieve.networks import devices, runners
from ctsieve.training import batching, loop
from ctsieve.training.checkpoint import Checkpoint
from ctsieve.training.schedule import Schedule
from tests.training.lesion_sets import QUICK, ball_case


@pytest.fixture
def ahead(gpu, monkeypatch):
    """Processes make the batches of even the shortest training. It lists those trainings."""
    made, start = [], batching.Ahead.__init__
    monkeypatch.setattr(batching, "thread_count", lambda: 3)
    monkeypatch.setattr(batching, "LEAST_STEPS", 0)
    monkeypatch.setattr(batching.Ahead, "__init__", lambda *given: made.append(1) or start(*given))
    return made


def numbered(checks, step, share):
    if step == checks[0]:
        raise InputError("no such batch")
    return step, share, len(checks) - 1


def optimised(path, checks):
    module, taken = torch.nn.Linear(1, 1), []
    loop.optimise(
        "line",
        module,
        torch.optim.SGD(module.parameters(), 0.1),
        Schedule(40, checks=4),
        batch=partial(numbered, checks),
        loss=lambda batch: taken.append(batch) or module.weight.sum(),
        checkpoint=path,
        between=checks.append,
    )
    return taken


def test_batches_that_are_made_ahead_are_those_of_their_steps(ahead, tmp_path):
    assert optimised(tmp_path / "a.npz", [-1]) == [(n, n / 40, n // 10) for n in range(40)]
    with pytest.raises(InputError, match="no such batch"):
        optimised(tmp_path / "b.npz", [17])
    assert len(ahead) == 2


def test_a_whole_training_makes_batches_ahead_and_searches_and_scores_through_pytorch(
    ahead, tmp_path, monkeypatch
):
    monkeypatch.setattr(batching, "thread_count", lambda: 2)
    monkeypatch.setattr("ctsieve.networks.proposer.RARE_LOGIT", -2)
    used, call = set(), runners.Runner.__call__
    monkeypatch.setattr(runners.Runner, "__call__", lambda r, v: used.add(type(r)) or call(r, v))
    monkeypatch.setattr("ctsieve.training.proposer.searching.open_graph", None)
    settings = QUICK | {"cross_fit": False, "proposer_steps": 6, "steps": 4, "experts": 2}
    dataset = Dataset(tuple(ball_case(n) for n in range(3)))
    model = ctsieve.train(dataset, output=tmp_path / "m", settings=settings, device="cuda")
    assert len(ahead) == 3  # the proposer, the autoencoder and the experts
    assert used == {runners.BlockRunner, runners.BatchRunner}
    assert np.isfinite(model.detect(ball_case(5).source).probabilities).all()


def test_a_checkpoint_keeps_the_gradient_scaler_and_the_gpus_random_state(tmp_path, monkeypatch):
    def state(scale):
        module, scaler = torch.nn.Linear(1, 1), torch.amp.GradScaler("cpu", init_scale=scale)
        return Checkpoint(module, torch.optim.SGD(module.parameters(), 0.1), scaler)

    restored = []
    monkeypatch.setattr(Checkpoint, "_device", torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda _: torch.arange(3, dtype=torch.uint8))
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda values, _: restored.append(values))
    state(512).save(tmp_path / "a.npz")
    (later := state(65536)).restore(tmp_path / "a.npz")
    assert later.scaler.get_scale() == 512
    assert restored[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("major", "kind"), [(7, torch.float16), (8, torch.bfloat16)])
def test_bfloat16_is_taken_where_the_gpu_has_it(monkeypatch, major, kind):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: type("G", (), {"major": major})
    )
    assert devices.half_precision(torch.device("cuda")) == kind
