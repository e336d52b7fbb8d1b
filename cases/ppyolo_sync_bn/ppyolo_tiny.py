"""PP-YOLO tiny's backbone (MobileNetV3-large at scale 0.5) and its depthwise FPN."""

from __future__ import annotations

from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from layers import Level, conv_bn, leaky
from paddle import nn

SCALE = 0.5


class Row(NamedTuple):
    kernel: int
    expanded: int
    outputs: int
    squeeze: bool
    activation: type[nn.Layer]
    stride: int


# Three stages, which end at strides 8, 16 and 32.
STAGES = [
    [
        Row(3, 16, 16, False, nn.ReLU, 1),
        Row(3, 64, 24, False, nn.ReLU, 2),
        Row(3, 72, 24, False, nn.ReLU, 1),
        Row(5, 72, 40, True, nn.ReLU, 2),
        Row(5, 120, 40, True, nn.ReLU, 1),
        Row(5, 120, 40, True, nn.ReLU, 1),
    ],
    [
        Row(3, 240, 80, False, nn.Hardswish, 2),
        Row(3, 200, 80, False, nn.Hardswish, 1),
        Row(3, 184, 80, False, nn.Hardswish, 1),
        Row(3, 184, 80, False, nn.Hardswish, 1),
        Row(3, 480, 112, True, nn.Hardswish, 1),
        Row(3, 672, 112, True, nn.Hardswish, 1),
    ],
    [
        Row(5, 672, 160, True, nn.Hardswish, 2),
        Row(5, 960, 160, True, nn.Hardswish, 1),
        Row(5, 960, 160, True, nn.Hardswish, 1),
    ],
]


def divisible(channels: float) -> int:
    """Round to a multiple of 8, but never down by more than a tenth."""
    rounded = max(8, int(channels + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * channels else rounded


class SqueezeExcite(nn.Layer):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2D(channels, channels // 4, 1)
        self.excite = nn.Conv2D(channels // 4, channels, 1)

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return x * F.hardsigmoid(self.excite(F.relu(self.squeeze(F.adaptive_avg_pool2d(x, 1)))))


class InvertedResidual(nn.Layer):
    def __init__(self, inputs: int, row: Row) -> None:
        super().__init__()
        expanded, self.outputs = divisible(row.expanded * SCALE), divisible(row.outputs * SCALE)
        self.residual = row.stride == 1 and inputs == self.outputs
        self.body = nn.Sequential(
            conv_bn(inputs, expanded, 1, row.activation),
            conv_bn(expanded, expanded, row.kernel, row.activation, row.stride, groups=expanded),
            *([SqueezeExcite(expanded)] if row.squeeze else []),
            conv_bn(expanded, self.outputs, 1, None),
        )

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return x + self.body(x) if self.residual else self.body(x)


class MobileNetV3(nn.Layer):
    """Returns the features at strides 8, 16 and 32. ``shallow`` leaves out most repeated blocks."""

    def __init__(self, shallow: bool) -> None:
        super().__init__()
        width = divisible(16 * SCALE)
        self.stem = conv_bn(3, width, 3, nn.Hardswish, stride=2)
        self.stages = nn.LayerList()
        self.channels = []
        for rows in STAGES:
            blocks = []
            for index, row in enumerate(rows):
                if not shallow or index == 0 or row.stride == 2:
                    blocks.append(InvertedResidual(width, row))
                    width = blocks[-1].outputs
            self.stages.append(nn.Sequential(*blocks))
            self.channels.append(width)

    def forward(self, images: paddle.Tensor) -> list[paddle.Tensor]:
        features = [self.stem(images)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class PyramidPooling(nn.Layer):
    """Adds the maxima over three window sizes, and so gives four times the channels."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return paddle.concat([x, *(F.max_pool2d(x, size, 1, size // 2) for size in (5, 9, 13))], axis=1)


def tiny_fpn(channels: list[int], widths: tuple[int, ...]) -> list[Level]:
    levels = []
    carried = 0
    for inputs, width in zip(reversed(channels), widths):
        route = nn.Sequential(
            *([] if levels else [PyramidPooling()]),
            conv_bn(inputs + carried if levels else 4 * inputs, width, 1, leaky),
            conv_bn(width, width, 5, leaky, groups=width),
            conv_bn(width, width, 1, leaky),
            conv_bn(width, width, 5, leaky, groups=width),
        )
        carried = width
        transition = conv_bn(width, width, 1, leaky) if len(levels) < 2 else None
        levels.append(Level(route, conv_bn(width, width, 1, leaky), width, transition))
    return levels
