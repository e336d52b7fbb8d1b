"""The non-saturating GAN losses, with the two penalties that need a second order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
from augment import Augmentation, augment, draw_augmentation
from custom_gather import Gather
from networks import Size
from paddle import nn

PATH_LENGTH_WEIGHT = 2.0
PATH_LENGTH_DECAY = 0.01
R1_GAMMA = 10.0


class Batch(NamedTuple):
    real: paddle.Tensor
    z: paddle.Tensor
    noises: list[paddle.Tensor]
    direction: paddle.Tensor  # in image space, for the path length
    real_draw: Augmentation
    fake_draw: Augmentation


def make_batch(rng: np.random.RandomState, size: Size) -> Batch:
    def normal(*shape: int) -> paddle.Tensor:
        return paddle.to_tensor(rng.randn(size.batch, *shape).astype("float32"))

    side = size.resolution
    return Batch(
        real=paddle.tanh(normal(3, side, side)),
        z=normal(size.latent),
        noises=[normal(1, noise_side, noise_side) for noise_side in size.noise_sides],
        direction=normal(3, side, side) / side,
        real_draw=draw_augmentation(rng, size.batch, side),
        fake_draw=draw_augmentation(rng, size.batch, side),
    )


class Losses:
    """Each loss takes the network that it trains, which may be wrapped, and uses the other bare."""

    def __init__(self, generator: nn.Layer, discriminator: nn.Layer, gather: Gather | None) -> None:
        self.generator = generator
        self.discriminator = discriminator
        self.gather = gather

    def of_generator(self, generator: nn.Layer, batch: Batch) -> paddle.Tensor:
        fake, w = generator(batch.z, batch.noises)
        (slope,) = paddle.grad((fake * batch.direction).sum(), w, create_graph=True)
        lengths = paddle.sqrt(slope.square().sum(axis=1))
        # The running mean of the lengths starts at zero, and this is its first update.
        target = lengths.mean().detach() * PATH_LENGTH_DECAY
        path_length = (lengths - target).square().mean()

        self._freeze_discriminator(True)
        logits = self.discriminator(self._augmented(fake, batch.fake_draw))
        return F.softplus(-logits).mean() + path_length * PATH_LENGTH_WEIGHT

    def of_discriminator(self, discriminator: nn.Layer, batch: Batch) -> paddle.Tensor:
        self._freeze_discriminator(False)
        with paddle.no_grad():
            fake, _ = self.generator(batch.z, batch.noises)
        fake_logits = discriminator(self._augmented(fake, batch.fake_draw))

        real = batch.real.detach()
        real.stop_gradient = False
        real_logits = discriminator(self._augmented(real, batch.real_draw))
        (slope,) = paddle.grad(real_logits.sum(), real, create_graph=True)
        r1 = slope.square().sum(axis=[1, 2, 3]).mean()
        return F.softplus(fake_logits).mean() + F.softplus(-real_logits).mean() + r1 * (R1_GAMMA / 2)

    def _augmented(self, images: paddle.Tensor, draw: Augmentation) -> paddle.Tensor:
        return images if self.gather is None else augment(images, draw, self.gather)

    def _freeze_discriminator(self, frozen: bool) -> None:
        for weight in self.discriminator.parameters():
            weight.stop_gradient = frozen
