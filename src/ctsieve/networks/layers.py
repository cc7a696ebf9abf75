"""The building blocks of the 3D networks."""

from torch import Tensor, nn


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.block = block(channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.block(maps)


def doubled(maps: Tensor) -> Tensor:
    """Eight channels of a voxel become one channel of 2 x 2 x 2 voxels."""
    _, channels, *size = (int(each) for each in maps.shape)
    cells = maps.permute(0, 2, 3, 4, 1).reshape(-1, *size, 2, 2, 2, channels // 8)
    voxels = cells.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(
        -1, *(2 * n for n in size), channels // 8
    )
    return voxels.permute(0, 4, 1, 2, 3)


def decay_groups(module: nn.Module) -> list[dict[str, object]]:
    """An optimiser's groups, in which biases and batch norm do not decay."""
    return [
        {"params": [p for p in module.parameters() if p.ndim > 1]},
        {"params": [p for p in module.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
