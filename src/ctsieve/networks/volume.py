"""A network with two kinds of expert: one sees a whole cube, the other its three middle planes.

They share no weights and err in different places. Only the second can learn from single slices.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ctsieve.networks.experts import PlanesNetwork
from ctsieve.networks.layers import Residual, block
from ctsieve.recipe import Recipe
from ctsieve.recipe.tier_one import stretched


class VolumeNetwork(PlanesNetwork):
    """Views are (n, 1, D, H, W). The even heads judge the cube, and the odd ones its planes."""

    def __init__(self, recipe: Recipe, heads: int) -> None:
        super().__init__(recipe.model_copy(update={"layout": "2.5d"}), heads)
        self.stretch_dark = recipe.stretch_dark
        fine, middle, coarse = recipe.volume_widths
        self.volume = nn.Sequential(
            block(1, fine, 4, 2),
            Residual(fine),
            block(fine, middle, 2, 2),
            Residual(middle),
            Residual(middle),
            block(middle, coarse, 2, 2),
            nn.Flatten(),
            nn.Dropout(recipe.dropout),
            nn.Linear(coarse * (self.pixels // 8) ** 3, self.units, bias=False),
            nn.BatchNorm1d(self.units),
            nn.ReLU(inplace=True),
            nn.Linear(self.units, heads),
        )

    def logits(self, views: Tensor) -> Tensor:
        return self._joined(views, super().logits(self._planes_of(views)))

    def training_logits(self, views: Tensor, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        experts, planes, of_patches = super().training_logits(self._planes_of(views), patches)
        return self._joined(views, experts), planes, of_patches

    def _joined(self, views: Tensor, of_planes: Tensor) -> Tensor:
        even = torch.arange(of_planes.shape[1], device=views.device) % 2 == 0
        cubes = stretched(views, torch.sqrt) if self.stretch_dark else 2 * views - 1
        return torch.where(even, self.volume(cubes), of_planes)

    def _encode(self, planes: Tensor) -> Tensor:
        return super()._encode(stretched(planes, torch.sqrt) if self.stretch_dark else planes)

    def _planes_of(self, views: Tensor) -> Tensor:
        """The centre lies between two voxels along each axis."""
        middle = self.pixels // 2 - 1
        return torch.cat([views.narrow(axis, middle, 2).mean(axis) for axis in (2, 3, 4)], dim=1)
