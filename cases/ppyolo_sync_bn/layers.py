"""The parts that both detectors are made of."""

from __future__ import annotations

from typing import Callable, NamedTuple

from paddle import nn


class Level(NamedTuple):
    """One level of an FPN. The route feeds the tip and, through the transition, the next level."""

    route: nn.Layer
    tip: nn.Layer
    width: int  # of the tip
    transition: nn.Layer | None


def leaky() -> nn.Layer:
    return nn.LeakyReLU(0.1)


def conv_bn(
    inputs: int,
    outputs: int,
    kernel: int,
    activation: Callable[[], nn.Layer] | None,
    stride: int = 1,
    groups: int = 1,
) -> nn.Sequential:
    conv = nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), *([activation()] if activation else []))
