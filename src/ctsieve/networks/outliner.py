"""The outliner: a small 3D U-Net that works at half its window's resolution."""

import torch
from torch import Tensor, nn

from ctsieve.measure.density import TYPES
from ctsieve.measure.window import SIZE
from ctsieve.networks.layers import block, doubled

FINE, MIDDLE, COARSE = 16, 32, 48
HALF = SIZE // 2


class Outliner(nn.Module):
    """See `measure.window` for what goes in and what comes out."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = block(3, FINE, 4, 2)
        # The lesion is the one in the middle, which convolutions alone cannot know.
        radii = (
            torch.stack(torch.meshgrid(*[torch.linspace(-1, 1, HALF)] * 3, indexing="ij")) ** 2
        ).sum(0)
        self.nearness: Tensor
        self.register_buffer("nearness", torch.exp(-3 * radii), persistent=False)
        self.place = nn.Parameter(torch.randn(1, FINE, 1, 1, 1) / 2)
        self.fine = block(FINE, FINE)
        self.middle = nn.Sequential(block(FINE, MIDDLE, 2, 2), block(MIDDLE, MIDDLE))
        self.coarse = nn.Sequential(block(MIDDLE, COARSE, 2, 2), block(COARSE, COARSE))
        self.to_middle = nn.Conv3d(COARSE, 8 * MIDDLE, 1)
        self.middle_join = block(MIDDLE, MIDDLE)
        self.to_fine = nn.Conv3d(MIDDLE, 8 * FINE, 1)
        self.fine_join = block(FINE, FINE)
        self.head = nn.Conv3d(FINE, 8 * 2, 1)
        self.densities = nn.Sequential(nn.Linear(2 * FINE + COARSE + 10, 48), nn.ReLU())
        self.types = nn.Linear(48, len(TYPES))
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -3.0)

    def logits(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Of the shares, as (n, 2, 24, 24, 24), and of the types, as (n, 4)."""
        fine = self.stem(windows)
        # Tied to the input, or the exporter would store the product, which is large.
        nearness = self.nearness * torch.ones_like(fine[:1, :1])
        fine = self.fine(fine + (self.place * nearness).to(fine.dtype))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.middle_join(middle + doubled(self.to_middle(coarse)))
        last = self.fine_join(fine + doubled(self.to_fine(middle)))
        shares = doubled(self.head(last)).float()

        inside = shares[:, :1].detach().sigmoid().square()
        inside = inside / (inside.sum((2, 3, 4), keepdim=True) + 1e-3)
        cells = 8 * nn.functional.avg_pool3d(inside, 2).to(last.dtype)
        features = [(each * cells).sum((2, 3, 4)) for each in (fine, last)]
        # How much of the lesion is denser than each of a few levels.
        lung, calcium, scale = (windows[:, n].flatten(1) for n in range(3))
        weights = inside.flatten(1)
        above = [(lung - level).relu() for level in (-0.8, -0.4, -0.1, 0.2, 0.5)]
        above += [calcium, calcium.clamp(max=0.5)]
        sums = [4 * (values * weights).sum(1) for values in above]
        sums += [(lung * weights).amax(1) / (weights.amax(1) + 1e-6), scale[:, 0]]
        volumes = shares.detach().sigmoid().sum((2, 3, 4))
        sums.append(4 * volumes[:, 1] / (volumes[:, 0] + 1))
        features += [coarse.mean((2, 3, 4)), torch.stack(sums, 1).to(last.dtype)]
        return shares, self.types(self.densities(torch.cat(features, 1))).float()

    def forward(self, windows: Tensor) -> Tensor:
        shares, types = self.logits(windows)
        return torch.cat([shares.sigmoid().flatten(1), types.softmax(1)], 1)
