"""The proposer's two networks. `candidates.proposer` says what they give."""

import torch
from torch import Tensor, nn

from ctsieve.candidates.proposer import CHANNELS
from ctsieve.networks.layers import Residual, block
from ctsieve.recipe import Recipe

RARE_LOGIT = -7.0
FAR_LAYERS = 3


class Proposer(nn.Module):
    """(n, 1, D, H, W) to maps, in which each place speaks for `cells` cells."""

    def __init__(self, recipe: Recipe, features: int, cells: int) -> None:
        super().__init__()
        fine, coarse = recipe.proposer_widths
        self.near = nn.Sequential(block(1, fine, 4, 2), block(fine, fine))
        self.down = block(fine, coarse, 2, 2)
        self.head = nn.Conv3d(features, CHANNELS * len(recipe.proposer_spacings_mm) * cells, 1)
        assert self.head.bias is not None
        with torch.no_grad():
            self.head.bias.zero_().view(-1, cells)[::CHANNELS] = RARE_LOGIT


def build_proposer(recipe: Recipe) -> Proposer:
    return _WithDecoder(recipe) if recipe.proposer_decoder else _EncoderAlone(recipe)


class _EncoderAlone(Proposer):
    """It never returns to the fine maps, where a layer costs three times as much."""

    def __init__(self, recipe: Recipe) -> None:
        coarse = recipe.proposer_widths[1]
        super().__init__(recipe, 2 * coarse, cells=8)
        layers = (Residual(coarse) for _ in range(FAR_LAYERS))
        self.far = nn.Sequential(*layers, block(coarse, 2 * coarse, 1))

    def forward(self, voxels: Tensor) -> Tensor:
        return self.head(self.far(self.down(self.near(voxels))))


class _WithDecoder(Proposer):
    def __init__(self, recipe: Recipe) -> None:
        fine, coarse = recipe.proposer_widths
        super().__init__(recipe, fine, cells=1)
        self.far = nn.ModuleList(block(coarse, coarse) for _ in range(FAR_LAYERS))
        self.up = nn.Sequential(nn.Conv3d(coarse, fine, 1, bias=False), nn.BatchNorm3d(fine))
        self.join = block(fine, fine)

    def forward(self, voxels: Tensor) -> Tensor:
        near = self.near(voxels)
        far = self.down(near)
        for layer in self.far:
            far = far + layer(far)
        doubled = nn.functional.interpolate(self.up(far), scale_factor=2.0)
        return self.head(self.join(near + doubled))
