"""The proposer: a small 3D encoder and decoder with one skip."""

import torch
from torch import Tensor, nn

from ctsieve.candidates.proposer import CHANNELS
from ctsieve.recipe import Recipe
from ctsieve.training.layers import block

RARE_LOGIT = -7.0


class Proposer(nn.Module):
    """(n, 1, D, H, W) to (n, 5 x levels, D/2, H/2, W/2). See `candidates.proposer`."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        fine, coarse = recipe.proposer_widths
        self.near = nn.Sequential(block(1, fine, 4, 2), block(fine, fine))
        self.down = block(fine, coarse, 2, 2)
        self.far = nn.ModuleList(block(coarse, coarse) for _ in range(3))
        self.up = nn.Sequential(nn.Conv3d(coarse, fine, 1, bias=False), nn.BatchNorm3d(fine))
        self.join = block(fine, fine)
        self.head = nn.Conv3d(fine, CHANNELS * len(recipe.proposer_spacings_mm), 1)
        assert self.head.bias is not None
        with torch.no_grad():
            self.head.bias.zero_()[::CHANNELS] = RARE_LOGIT

    def forward(self, voxels: Tensor) -> Tensor:
        near = self.near(voxels)
        far = self.down(near)
        for layer in self.far:
            far = far + layer(far)
        return self.head(self.join(_plus_doubled(near, self.up(far))))


def _plus_doubled(fine: Tensor, coarse: Tensor) -> Tensor:
    """The sum, with each coarse voxel repeated twice along every axis."""
    if not torch.onnx.is_in_onnx_export():
        return fine + nn.functional.interpolate(coarse, scale_factor=2.0)
    # ONNX Runtime is quick at doubling 2D maps and slow in 3D, so the slices pair up by broadcast.
    planes = nn.functional.interpolate(coarse.flatten(0, 1), scale_factor=2.0)
    count = planes.shape[0] * planes.shape[1]
    return (fine.reshape(count, 2, -1) + planes.reshape(count, 1, -1)).reshape(fine.shape)
