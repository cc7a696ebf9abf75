import pytest
import torch
from torch import nn

from ctsieve.networks.layers import decay_groups
from ctsieve.training.checkpoint import Checkpoint
from ctsieve.training.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(16, 200), (200, 16)])
def test_a_step_keeps_its_directions_and_evens_their_lengths(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left @ torch.diag(torch.logspace(3, 1, 16)) @ right
    lengths = left.T @ orthogonalised(matrix) @ right.T
    assert torch.allclose(lengths, torch.diag(lengths.diag()), atol=0.01)
    assert 0.6 < lengths.diag().min() <= lengths.diag().max() < 1.25


def test_no_gradient_is_no_step():
    assert not orthogonalised(torch.zeros(16, 20)).any()


def started():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(2, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 1))
    return Checkpoint(
        network, Muon(decay_groups(network), 0.02, 0.01), torch.amp.GradScaler("cpu", enabled=False)
    )


def loss_after(state, steps):
    inputs = torch.randn(64, 2, 3, 3, generator=torch.Generator().manual_seed(1))
    for _ in range(steps):
        loss = (state.module(inputs)[:, 0] - inputs[:, 0, 1, 1].abs()).square().mean()
        state.optimiser.zero_grad()
        loss.backward()
        state.optimiser.step()
    return loss.item()


def test_it_learns_and_goes_on_from_a_checkpoint_as_if_unbroken(tmp_path):
    unbroken, resumed = started(), started()
    early = loss_after(unbroken, 3)
    unbroken.save(tmp_path / "state.npz")
    resumed.restore(tmp_path / "state.npz")
    assert loss_after(resumed, 60) == loss_after(unbroken, 60) < early / 20
