"""Bare PyTorch: read the volumes, take steps of a small 3D network on crops, and score crops."""

from pathlib import Path

import nibabel
import numpy as np
import torch
import torch._dynamo  # an optimiser would import it on its first use
from torch import nn

from benchmarks.speed.commands.sizes import STEPS

CROP, BATCH = 32, 12


def work(data: Path, output: Path) -> None:
    """As many steps as both tiers take together, or as tier two takes in two folds."""
    volumes = [np.asarray(nibabel.load(path).dataobj) for path in sorted(data.glob("*.nii"))]
    random = np.random.default_rng(0)

    def crops(chosen: list[np.ndarray]) -> torch.Tensor:
        corners = [random.integers(np.subtract(volume.shape, CROP)) for volume in chosen]
        boxes = [tuple(slice(low, low + CROP) for low in corner) for corner in corners]
        cut = np.stack([volume[box] for volume, box in zip(chosen, boxes, strict=True)])
        return torch.from_numpy(cut[:, None].astype(np.float32) / 1000)

    layers = []
    for before, after, stride in ((1, 16, 2), (16, 16, 1), (16, 32, 2), (32, 32, 1)):
        layers += [nn.Conv3d(before, after, 3, stride, 1), nn.BatchNorm3d(after), nn.ReLU()]
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(32, 1))
    optimiser = torch.optim.AdamW(network.parameters())
    for _ in range(2 * STEPS):
        batch = crops([volumes[n] for n in random.integers(len(volumes), size=BATCH)])
        labels = (batch.amax(dim=(2, 3, 4)) > 0.2).float()
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(batch), labels).backward()
        optimiser.step()
    with torch.no_grad():
        scores = [network.eval()(crops([volume] * BATCH)) for volume in volumes]
    torch.save([network.state_dict(), scores], output)
