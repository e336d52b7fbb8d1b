"""Swin Transformer: attention inside windows, which shift by half in every second block."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn


@dataclass(frozen=True)
class Size:
    image: int
    window: int
    width: int
    depths: tuple[int, ...]
    heads: tuple[int, ...]
    classes: int
    batch: int


SMALL = Size(image=64, window=4, width=12, depths=(2, 2, 2, 2), heads=(1, 2, 4, 8), classes=10, batch=4)
FULL = Size(image=224, window=7, width=96, depths=(2, 2, 6, 2), heads=(3, 6, 12, 24), classes=1000, batch=64)
PATCH = 4


def to_windows(x: paddle.Tensor, window: int) -> paddle.Tensor:
    """[batch, side, side, width] to [batch * windows, window², width]."""
    batch, side, _, width = x.shape
    tiles = x.reshape([batch * side // window, window, side // window, window * width])
    return tiles.transpose([0, 2, 1, 3]).reshape([-1, window * window, width])


def from_windows(x: paddle.Tensor, window: int, side: int) -> paddle.Tensor:
    width = x.shape[-1]
    tiles = x.reshape([-1, side // window, window, window * width])
    return tiles.transpose([0, 2, 1, 3]).reshape([-1, side, side, width])


def relative_positions(window: int) -> np.ndarray:
    """For each pair of tokens in a window, the row of the bias table that holds their offset."""
    rows, columns = np.divmod(np.arange(window * window), window)
    down = rows[:, None] - rows + window - 1
    across = columns[:, None] - columns + window - 1
    return (down * (2 * window - 1) + across).ravel().astype("int64")


def shift_mask(side: int, window: int, shift: int) -> np.ndarray:
    """Keeps tokens that the roll brought round from the far edge apart from their new neighbours."""
    wrapped = np.arange(side) >= side - shift
    regions = 2 * wrapped[:, None] + wrapped
    count = side // window
    regions = regions.reshape(count, window, count, window).transpose(0, 2, 1, 3).reshape(count**2, -1)
    apart = regions[:, :, None] != regions[:, None, :]
    return np.where(apart, -100, 0).astype("float32")[None, :, None]


class WindowAttention(nn.Layer):
    def __init__(self, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.bias_table = self.create_parameter([(2 * window - 1) ** 2, heads])
        self.positions = paddle.to_tensor(relative_positions(window))

    def forward(self, x: paddle.Tensor, mask: paddle.Tensor | None) -> paddle.Tensor:
        windows, tokens, width = x.shape
        qkv = self.qkv(x).reshape([windows, tokens, 3 * self.heads, -1]).transpose([0, 2, 1, 3])
        query, key, value = paddle.split(qkv, 3, axis=1)
        scores = paddle.matmul(query * query.shape[-1] ** -0.5, key, transpose_y=True)
        bias = paddle.gather(self.bias_table, self.positions).transpose([1, 0])
        scores = scores + bias.reshape([1, self.heads, tokens, tokens])
        if mask is not None:
            by_image = scores.reshape([-1, mask.shape[1], self.heads, tokens, tokens])
            scores = (by_image + mask).reshape(scores.shape)
        mixed = paddle.matmul(F.softmax(scores), value)
        return self.project(mixed.transpose([0, 2, 1, 3]).reshape([windows, tokens, width]))


class Block(nn.Layer):
    def __init__(self, width: int, heads: int, side: int, window: int, shifted: bool) -> None:
        super().__init__()
        self.window = min(window, side)
        self.shift = window // 2 if shifted and side > window else 0
        self.mask = paddle.to_tensor(shift_mask(side, window, self.shift)) if self.shift else None
        self.attention_norm = nn.LayerNorm(width)
        self.attention = WindowAttention(width, heads, self.window)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: paddle.Tensor, keep: paddle.Tensor) -> paddle.Tensor:
        """``keep`` is the stochastic depth: each sample's factor on this block's two branches."""
        y = self.attention_norm(x)
        if self.shift:
            y = paddle.roll(y, [-self.shift, -self.shift], axis=[1, 2])
        y = from_windows(self.attention(to_windows(y, self.window), self.mask), self.window, x.shape[1])
        if self.shift:
            y = paddle.roll(y, [self.shift, self.shift], axis=[1, 2])
        x = x + y * keep
        return x + self.mlp(x) * keep


class PatchMerging(nn.Layer):
    """Joins each square of four tokens into one of twice the width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * width)
        self.reduce = nn.Linear(4 * width, 2 * width, bias_attr=False)

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        batch, side, _, width = x.shape
        return self.reduce(self.norm(to_windows(x, 2).reshape([batch, side // 2, side // 2, 4 * width])))


class Swin(nn.Layer):
    def __init__(self, size: Size) -> None:
        super().__init__()
        width, side = size.width, size.image // PATCH
        self.patch_embedding = nn.Conv2D(3, width, PATCH, stride=PATCH)
        self.patch_norm = nn.LayerNorm(width)
        self.layers = nn.LayerList()
        for stage, (depth, heads) in enumerate(zip(size.depths, size.heads)):
            if stage:
                self.layers.append(PatchMerging(width))
                width, side = 2 * width, side // 2
            for index in range(depth):
                self.layers.append(Block(width, heads, side, size.window, shifted=index % 2 == 1))
        self.norm = nn.LayerNorm(width)
        self.classifier = nn.Linear(width, size.classes)

    def forward(self, images: paddle.Tensor, keeps: list[paddle.Tensor]) -> paddle.Tensor:
        x = self.patch_norm(self.patch_embedding(images).transpose([0, 2, 3, 1]))
        remaining = iter(keeps)
        for layer in self.layers:
            x = layer(x, next(remaining)) if isinstance(layer, Block) else layer(x)
        return self.classifier(self.norm(x).mean(axis=[1, 2]))
