"""YOLOv3's own backbone, Darknet53, and its FPN."""

from __future__ import annotations

import paddle
from layers import Level, conv_bn, leaky
from paddle import nn


class Residual(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(conv_bn(width, width // 2, 1, leaky), conv_bn(width // 2, width, 3, leaky))

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return x + self.body(x)


class Darknet(nn.Layer):
    """Returns the features at strides 8, 16 and 32. Darknet53 has width 32 and depths 1, 2, 8, 8, 4."""

    def __init__(self, width: int, depths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = conv_bn(3, width, 3, leaky)
        self.stages = nn.LayerList()
        for depth in depths:
            down = conv_bn(width, 2 * width, 3, leaky, stride=2)
            width *= 2
            self.stages.append(nn.Sequential(down, *(Residual(width) for _ in range(depth))))
        self.channels = [width // 4, width // 2, width]

    def forward(self, images: paddle.Tensor) -> list[paddle.Tensor]:
        features = [self.stem(images)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[-3:]


def darknet_fpn(channels: list[int]) -> list[Level]:
    """Each level's tip is as wide as the backbone's feature at that stride."""
    levels = []
    carried = 0
    for width in reversed(channels):
        half = width // 2
        route = nn.Sequential(
            conv_bn(width + carried, half, 1, leaky),
            conv_bn(half, width, 3, leaky),
            conv_bn(width, half, 1, leaky),
            conv_bn(half, width, 3, leaky),
            conv_bn(width, half, 1, leaky),
        )
        carried = half // 2
        transition = conv_bn(half, carried, 1, leaky) if len(levels) < 2 else None
        levels.append(Level(route, conv_bn(half, width, 3, leaky), width, transition))
    return levels
