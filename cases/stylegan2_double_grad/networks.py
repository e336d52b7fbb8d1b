"""StyleGAN2's generator (mapping network and skip synthesis) and residual discriminator."""

from __future__ import annotations

from dataclasses import dataclass

import paddle
from layers import Conv, Dense, StyledConv, activate, downsample, upsample
from paddle import nn


@dataclass(frozen=True)
class Size:
    latent: int
    mapping_layers: int
    channels: tuple[int, ...]  # at 4 pixels, 8 pixels, and so on
    batch: int

    @property
    def resolution(self) -> int:
        return 2 ** (len(self.channels) + 1)

    @property
    def noise_sides(self) -> list[int]:
        """The side of each synthesis layer's noise: one layer at 4 pixels, then two a level."""
        return [4] + [4 << level for level in range(1, len(self.channels)) for _ in range(2)]


# The GPU bug needs both extents of the style multiply to be 16 or more. At the small size there
# are 16 channels and at least 4 x 4 pixels.
SMALL = Size(latent=16, mapping_layers=2, channels=(16, 16, 16), batch=4)
FULL = Size(latent=512, mapping_layers=8, channels=(512, 512, 512, 512, 512, 256, 128, 64), batch=2)


class Mapping(nn.Layer):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.layers = nn.LayerList([Dense(size.latent, size.latent) for _ in range(size.mapping_layers)])

    def forward(self, z: paddle.Tensor) -> paddle.Tensor:
        w = z / paddle.sqrt(z.square().mean(axis=1, keepdim=True) + 1e-8)
        for layer in self.layers:
            w = activate(layer(w))
        return w


class SynthesisLayer(nn.Layer):
    def __init__(self, latent: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = StyledConv(latent, inputs, outputs, 3, demodulate=True)
        self.noise_strength = self.create_parameter([1], is_bias=True)

    def forward(self, x: paddle.Tensor, w: paddle.Tensor, noise: paddle.Tensor) -> paddle.Tensor:
        return activate(self.conv(x, w) + noise * self.noise_strength)


class Generator(nn.Layer):
    """Returns the images and the latents w that styled them."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        latent, channels = size.latent, size.channels
        self.mapping = Mapping(size)
        self.constant = self.create_parameter([1, channels[0], 4, 4])
        self.layers = nn.LayerList([SynthesisLayer(latent, channels[0], channels[0])])
        for inputs, outputs in zip(channels, channels[1:]):
            self.layers.append(SynthesisLayer(latent, inputs, outputs))
            self.layers.append(SynthesisLayer(latent, outputs, outputs))
        self.to_rgb = nn.LayerList([StyledConv(latent, width, 3, 1, demodulate=False) for width in channels])

    def forward(self, z: paddle.Tensor, noises: list[paddle.Tensor]) -> tuple[paddle.Tensor, paddle.Tensor]:
        w = self.mapping(z)
        x = self.layers[0](paddle.tile(self.constant, [z.shape[0], 1, 1, 1]), w, noises[0])
        image = self.to_rgb[0](x, w)
        for level in range(1, len(self.to_rgb)):
            x = upsample(x)
            for index in (2 * level - 1, 2 * level):
                x = self.layers[index](x, w, noises[index])
            image = upsample(image) + self.to_rgb[level](x, w)
        return image, w


class DiscriminatorBlock(nn.Layer):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = Conv(inputs, inputs, 3)
        self.second = Conv(inputs, outputs, 3)
        self.skip = Conv(inputs, outputs, 1)

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        y = activate(self.second(downsample(activate(self.first(x)))))
        return (y + self.skip(downsample(x))) * 0.5**0.5


def with_minibatch_deviation(x: paddle.Tensor) -> paddle.Tensor:
    """Add a channel that holds how much the batch's samples differ from each other."""
    batch, _, height, width = x.shape
    flat = x.reshape([batch, -1])
    centred = flat - flat.sum(axis=0, keepdim=True) * (1 / batch)
    deviation = paddle.sqrt(centred.square().sum(axis=0, keepdim=True) * (1 / batch) + 1e-8)
    mean = deviation.sum(axis=1, keepdim=True) * (1 / flat.shape[1])
    return paddle.concat([x, paddle.tile(mean.reshape([1, 1, 1, 1]), [batch, 1, height, width])], axis=1)


class Discriminator(nn.Layer):
    def __init__(self, size: Size) -> None:
        super().__init__()
        channels = size.channels[::-1]
        self.from_rgb = Conv(3, channels[0], 1)
        self.blocks = nn.Sequential(*(DiscriminatorBlock(*pair) for pair in zip(channels, channels[1:])))
        self.conv = Conv(channels[-1] + 1, channels[-1], 3)
        self.dense = Dense(channels[-1] * 16, channels[-1])
        self.logit = Dense(channels[-1], 1)

    def forward(self, image: paddle.Tensor) -> paddle.Tensor:
        x = self.blocks(activate(self.from_rgb(image)))
        x = activate(self.conv(with_minibatch_deviation(x)))
        return self.logit(activate(self.dense(x.reshape([x.shape[0], -1]))))
