"""StyleGAN2's building blocks, made only of ops that have a second order on every release's CPU.

That rules out F.interpolate, transposed and depthwise convolutions, pooling and paddle.matmul.
Weights are drawn with deviation 1 and scaled when used (the equalised learning rate).
"""

from __future__ import annotations

import paddle
import paddle.nn.functional as F
from paddle import nn


def activate(x: paddle.Tensor) -> paddle.Tensor:
    return F.leaky_relu(x, 0.2) * 2**0.5


def upsample(x: paddle.Tensor) -> paddle.Tensor:
    """Double the height and width by repeating each pixel."""
    batch, channels, height, width = x.shape
    tiled = paddle.tile(x.reshape([batch * channels * height, 1, width, 1]), [1, 2, 1, 2])
    return tiled.reshape([batch, channels, 2 * height, 2 * width])


def downsample(x: paddle.Tensor) -> paddle.Tensor:
    """Halve the height and width by averaging squares of four pixels."""
    batch, channels, height, width = x.shape
    squares = x.reshape([batch * channels * height // 2, 2, width // 2, 2])
    return (squares.sum(axis=[1, 3]) * 0.25).reshape([batch, channels, height // 2, width // 2])


def modulated_conv(
    x: paddle.Tensor, weight: paddle.Tensor, styles: paddle.Tensor, demodulate: bool, fused: bool = False
) -> paddle.Tensor:
    """Convolve each sample with a filter whose input channels are scaled by that sample's style.

    Unfused, the activations are scaled instead of the filter. That is the broadcast multiply
    whose second order used GPU 0 on every rank in 2.3.0rc0. Fused, every sample gets its own
    filter and the batch becomes the groups of one convolution. Both give the same result.
    """
    batch, inputs, height, width = x.shape
    outputs, _, kernel, _ = weight.shape
    if fused:
        filters = weight.reshape([1, outputs, inputs, -1]) * styles.reshape([batch, 1, inputs, 1])
        y = F.conv2d(
            x.reshape([1, batch * inputs, height, width]),
            filters.reshape([batch * outputs, inputs, kernel, kernel]),
            padding=kernel // 2,
            groups=batch,
        ).reshape([batch, outputs, height, width])
    else:
        y = F.conv2d(x * styles.reshape([batch, inputs, 1, 1]), weight, padding=kernel // 2)
    if not demodulate:
        return y
    energy = F.linear(styles.square(), weight.square().sum(axis=[2, 3]).transpose([1, 0]))
    return y / paddle.sqrt(energy + 1e-8).reshape([batch, outputs, 1, 1])


class Dense(nn.Layer):
    def __init__(self, inputs: int, outputs: int, bias: float = 0.0) -> None:
        super().__init__()
        self.weight = self.create_parameter([inputs, outputs])
        self.bias = self.create_parameter([outputs], default_initializer=nn.initializer.Constant(bias))
        self.gain = inputs**-0.5

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return F.linear(x, self.weight * self.gain) + self.bias


class Conv(nn.Layer):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.weight = self.create_parameter([outputs, inputs, kernel, kernel])
        self.bias = self.create_parameter([outputs], is_bias=True)
        self.gain = (inputs * kernel**2) ** -0.5
        self.padding = kernel // 2

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        # On 2.4.2, a bias that is given to F.conv2d silently cuts the second order.
        y = F.conv2d(x, self.weight * self.gain, padding=self.padding)
        return y + self.bias.reshape([1, -1, 1, 1])


class StyledConv(nn.Layer):
    """A modulated convolution, with the affine map that turns a latent into its style."""

    def __init__(self, latent: int, inputs: int, outputs: int, kernel: int, demodulate: bool) -> None:
        super().__init__()
        self.affine = Dense(latent, inputs, bias=1.0)
        self.weight = self.create_parameter([outputs, inputs, kernel, kernel])
        self.bias = self.create_parameter([outputs], is_bias=True)
        self.gain = (inputs * kernel**2) ** -0.5
        self.demodulate = demodulate

    def forward(self, x: paddle.Tensor, w: paddle.Tensor) -> paddle.Tensor:
        y = modulated_conv(x, self.weight * self.gain, self.affine(w), self.demodulate)
        return y + self.bias.reshape([1, -1, 1, 1])
