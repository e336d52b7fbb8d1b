"""A physics-informed network for the transport equation du/dt + du/dx = 0."""

from __future__ import annotations

import paddle
from paddle import nn


class MLP(nn.Layer):
    """Maps points (x, t) to u, or to the derivatives of u.

    The derivatives do not depend on the last bias, so the two kinds of forward pass use
    different sets of parameters. That is what DataParallel trips over.
    """

    def __init__(self, width: int, hidden_layers: int = 9) -> None:
        super().__init__()
        self.hidden = nn.LayerList([nn.Linear(width if i else 2, width) for i in range(hidden_layers)])
        self.last = nn.Linear(width, 1)

    def forward(self, points: paddle.Tensor, derivative: bool = False) -> paddle.Tensor:
        features = points
        for layer in self.hidden:
            features = paddle.tanh(layer(features))
        u = self.last(features)
        if derivative:
            return paddle.grad(u, points, create_graph=True)[0]
        return u


def equation_loss(net: nn.Layer, interior: paddle.Tensor) -> paddle.Tensor:
    """The mean squared residual du/dx + du/dt at points inside the domain."""
    points = interior.detach()
    points.stop_gradient = False
    return net(points, derivative=True).sum(axis=1).square().mean()


def boundary_loss(net: nn.Layer, boundary: paddle.Tensor, values: paddle.Tensor) -> paddle.Tensor:
    """The mean squared error of u where it is known."""
    return (net(boundary) - values).square().mean()
