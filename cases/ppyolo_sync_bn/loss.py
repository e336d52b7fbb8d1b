"""Synthetic images with boxes, and the YOLOv3 loss on them. Lengths are shares of the image's side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F

CLASSES = 4
BOXES = 4  # in each image
STRIDES = (32, 16, 8)
ANCHORS_A_LEVEL = 3
# Width and height, for each stride: three shapes at each of three sizes.
ANCHORS = np.array([0.5, 0.25, 0.1])[:, None, None] * np.array([[0.7, 1.4], [1.0, 1.0], [1.4, 0.7]])
IGNORE_ABOVE = 0.5  # a prediction that overlaps a box this much is not punished as background


class Target(NamedTuple):
    """What one level should predict. Tensors are [batch, anchor, channel, row, column]."""

    offset: paddle.Tensor  # of the box's centre in its cell
    log_size: paddle.Tensor  # relative to the anchor
    weight: paddle.Tensor  # 0 without a box, and more for a small box than a large one
    present: paddle.Tensor
    classes: paddle.Tensor
    cells: paddle.Tensor  # each cell's column and row
    anchors: paddle.Tensor


class Batch(NamedTuple):
    images: paddle.Tensor
    corners: tuple[paddle.Tensor, paddle.Tensor]  # of every box, as [batch, 1, box, 2, 1]
    targets: list[Target]


def tensor(values: np.ndarray) -> paddle.Tensor:
    return paddle.to_tensor(values.astype("float32"))


def make_batch(rng: np.random.RandomState, batch: int, side: int) -> Batch:
    sizes = np.exp(rng.uniform(np.log(0.06), np.log(0.7), (batch, BOXES, 2)))
    centres = rng.uniform(sizes / 2, 1 - sizes / 2)
    labels = rng.randint(CLASSES, size=(batch, BOXES))
    low, high = (tensor((centres + sign * sizes / 2)[:, None, :, :, None]) for sign in (-1, 1))
    targets = [assign(centres, sizes, labels, level, side // stride) for level, stride in enumerate(STRIDES)]
    return Batch(tensor(rng.randn(batch, 3, side, side)), (low, high), targets)


def assign(centres: np.ndarray, sizes: np.ndarray, labels: np.ndarray, level: int, grid: int) -> Target:
    """Give each box to the cell of its centre, at the anchor whose shape fits best of all nine."""
    wanted = np.zeros((len(centres), ANCHORS_A_LEVEL, 6 + CLASSES, grid, grid))
    for image, box in np.ndindex(*labels.shape):
        size = sizes[image, box]
        shared = np.minimum(size, ANCHORS).prod(axis=-1)
        fit = shared / (size.prod() + ANCHORS.prod(axis=-1) - shared)
        best_level, anchor = np.unravel_index(fit.argmax(), fit.shape)
        if best_level == level:
            cell, offset = np.divmod(centres[image, box] * grid, 1)
            log_size = np.log(size / ANCHORS[level, anchor])
            values = [*offset, *log_size, 2 - size.prod(), 1, *np.eye(CLASSES)[labels[image, box]]]
            wanted[image, anchor, :, int(cell[1]), int(cell[0])] = values
    cells = np.mgrid[:grid, :grid][::-1][None, None]
    anchors = ANCHORS[level][None, :, :, None, None]
    return Target(*map(tensor, [*np.split(wanted, [2, 4, 5, 6], axis=2), cells, anchors]))


def best_overlap(centre: paddle.Tensor, size: paddle.Tensor, batch: Batch) -> paddle.Tensor:
    """Each predicted box's highest intersection over union with a box of its image."""
    images, anchors, _, grid, _ = centre.shape
    centre, size = (part.reshape([images, anchors, 1, 2, grid * grid]) for part in (centre, size))
    low, high = batch.corners
    sides = paddle.minimum(centre + size * 0.5, high) - paddle.maximum(centre - size * 0.5, low)
    shared = F.relu(sides).prod(axis=3)
    union = size.prod(axis=3) + (high - low).prod(axis=3) - shared
    return (shared / union).max(axis=2).reshape([images, anchors, 1, grid, grid])


def level_loss(prediction: paddle.Tensor, target: Target, batch: Batch) -> paddle.Tensor:
    def cross_entropy(logits: paddle.Tensor, labels: paddle.Tensor) -> paddle.Tensor:
        return F.binary_cross_entropy_with_logits(logits, labels, reduction="none")

    images, _, grid, _ = prediction.shape
    by_anchor = prediction.reshape([images, ANCHORS_A_LEVEL, 5 + CLASSES, grid, grid])
    offset, log_size, objectness, classes = paddle.split(by_anchor, [2, 2, 1, CLASSES], axis=2)
    with paddle.no_grad():
        centre = (F.sigmoid(offset) + target.cells) * (1 / grid)
        overlap = best_overlap(centre, paddle.exp(log_size) * target.anchors, batch)
        counted = paddle.maximum(target.present, (overlap <= IGNORE_ABOVE).astype("float32"))

    box = (cross_entropy(offset, target.offset) + (log_size - target.log_size).abs()) * target.weight
    found = cross_entropy(objectness, target.present) * counted
    named = cross_entropy(classes, target.classes) * target.present
    return (box.sum() + found.sum() + named.sum()) * (1 / images)


def yolo_loss(net: paddle.nn.Layer, batch: Batch) -> paddle.Tensor:
    first, *others = (level_loss(*level, batch) for level in zip(net(batch.images), batch.targets))
    return sum(others, first)
