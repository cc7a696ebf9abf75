"""The shape network: a 3D U-Net that sees only where the lungs hold air."""

import torch
from torch import Tensor, nn

from ctsieve.anatomy.shape_grid import MAPS, SHAPE
from ctsieve.networks.layers import Residual, block, doubled

MIDDLE, COARSE, COARSEST, WHOLE = 32, 48, 48, 64
CELLS = SHAPE[0] * SHAPE[1] * SHAPE[2] // 16**3
CELL_CHANNELS = 6


class LungShapeNetwork(nn.Module):
    """See `anatomy.lung_shape` for what goes in and what comes out."""

    def __init__(self) -> None:
        super().__init__()
        # With its 4 x 4 x 4 voxels as channels, a cell loses nothing and the first layer is quick.
        self.middle = nn.Sequential(block(64, MIDDLE, 1), Residual(MIDDLE))
        self.coarse = nn.Sequential(block(MIDDLE, COARSE, 2, 2), Residual(COARSE))
        self.coarsest = nn.Sequential(block(COARSE, COARSEST, 2, 2), Residual(COARSEST))
        self.cells = block(COARSEST, CELL_CHANNELS * 2, 1)
        self.whole = nn.Sequential(nn.Linear(2 * CELL_CHANNELS * CELLS, WHOLE), nn.ReLU())
        self.mirrored = nn.Linear(WHOLE, 3)
        self.to_cells = nn.Linear(WHOLE, CELL_CHANNELS * CELLS)
        self.from_cells = nn.Conv3d(CELL_CHANNELS, COARSEST, 1)
        self.coarsest_join = Residual(COARSEST)
        self.to_coarse = nn.Conv3d(COARSEST, 8 * COARSE, 1)
        self.coarse_join = Residual(COARSE)
        self.to_middle = nn.Conv3d(COARSE, 8 * MIDDLE, 1)
        self.middle_join = Residual(MIDDLE)
        self.detail = nn.Conv3d(64, 64, 1)
        self.widen = nn.Conv3d(MIDDLE, 64, 1)
        self.head = nn.Conv3d(64, 8 * len(MAPS), 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -4.0)

    def logits(self, lungs: Tensor, upright: int | None = None) -> tuple[Tensor, Tensor]:
        """Of the maps, for the first `upright` examples only, and of each axis being mirrored."""
        depth, rows, columns = (size // 4 for size in SHAPE)
        cells = lungs.reshape(-1, depth, 4, rows, 4, columns, 4).permute(0, 1, 3, 5, 2, 4, 6)
        cells = cells.reshape(-1, depth, rows, columns, 64).permute(0, 4, 1, 2, 3)
        middle = self.middle(cells)
        coarse = self.coarse(middle)
        coarsest = self.coarsest(coarse)
        whole = self.whole(self.cells(coarsest).flatten(1))
        mirrored = self.mirrored(whole).float()
        if upright is not None:
            cells, middle, coarse, coarsest, whole = (
                each[:upright] for each in (cells, middle, coarse, coarsest, whole)
            )
        context = self.to_cells(whole).reshape(-1, CELL_CHANNELS, *(size // 16 for size in SHAPE))
        coarsest = self.coarsest_join(coarsest + self.from_cells(context))
        coarse = self.coarse_join(coarse + doubled(self.to_coarse(coarsest)))
        middle = self.middle_join(middle + doubled(self.to_middle(coarse)))
        last = (self.widen(middle) + self.detail(cells)).relu()
        return doubled(self.head(last)).float(), mirrored

    def forward(self, lungs: Tensor) -> Tensor:
        maps, mirrored = self.logits(lungs)
        return torch.cat([mirrored, maps.flatten(1)], 1)
