"""ADA's augmentation pipe: a random affine warp, then contrast and brightness.

The R1 penalty differentiates the warp twice. The reporter therefore sampled it with a custom
gather op that has a second order, and so does this pipe.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import paddle
from custom_gather import Gather

PROBABILITY = 0.6  # ADA tunes this over thousands of steps; a few steps leave it where it is


class Augmentation(NamedTuple):
    """One draw for a batch, with a row for each output pixel.

    The factors have the full shape [pixels, 3]. A penalty through a broadcast multiply by a
    constant crashes releases up to 2.3.2, which is another bug than the reported ones.
    """

    corners: list[tuple[paddle.Tensor, paddle.Tensor]]  # source pixel and bilinear weight
    contrast: paddle.Tensor
    brightness: paddle.Tensor


def augment(images: paddle.Tensor, draw: Augmentation, gather: Gather) -> paddle.Tensor:
    batch, channels, height, width = images.shape
    pixels = images.transpose([0, 2, 3, 1]).reshape([-1, channels])
    first, *others = (gather(pixels, index) * weight for index, weight in draw.corners)
    coloured = sum(others, first) * draw.contrast + draw.brightness
    return coloured.reshape([batch, height, width, channels]).transpose([0, 3, 1, 2])


def draw_augmentation(rng: np.random.RandomState, batch: int, side: int) -> Augmentation:
    def sometimes(values: np.ndarray) -> np.ndarray:
        """Keep each sample's value with ADA's probability; zero means no change."""
        return (values * (rng.rand(batch) < PROBABILITY)).reshape(batch, 1, 1)

    def per_pixel(values: np.ndarray) -> paddle.Tensor:
        column = np.broadcast_to(values, (batch, side, side)).reshape(-1, 1)
        return paddle.to_tensor(column.repeat(3, axis=1).astype("float32"))

    flip = 1 - 2 * sometimes(rng.randint(2, size=batch))
    angle = sometimes(rng.uniform(-np.pi, np.pi, batch))
    zoom = 2 ** sometimes(rng.normal(0, 0.2, batch))
    centre = (side - 1) / 2
    y, x = np.mgrid[:side, :side] - centre
    source_x = zoom * (np.cos(angle) * flip * x - np.sin(angle) * y) + centre
    source_y = zoom * (np.sin(angle) * flip * x + np.cos(angle) * y) + centre
    source_x += sometimes(rng.normal(0, side / 8, batch))
    source_y += sometimes(rng.normal(0, side / 8, batch))

    corners = []
    first_row = np.arange(batch).reshape(batch, 1, 1) * side
    for row in (np.floor(source_y), np.floor(source_y) + 1):
        for column in (np.floor(source_x), np.floor(source_x) + 1):
            weight = (1 - abs(source_y - row)) * (1 - abs(source_x - column))
            index = (first_row + row.clip(0, side - 1)) * side + column.clip(0, side - 1)
            corners.append((paddle.to_tensor(index.ravel().astype("int64")), per_pixel(weight)))
    contrast = 2 ** sometimes(rng.normal(0, 0.5, batch))
    return Augmentation(corners, per_pixel(contrast), per_pixel(sometimes(rng.normal(0, 0.2, batch))))
