"""Trains the network with two forward passes a step, in either order, under three strategies."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Callable, NamedTuple

import matrix_kit as kit
import numpy as np
import paddle
import paddle.distributed as dist
from model import MLP, boundary_loss, equation_loss


class Batch(NamedTuple):
    interior: paddle.Tensor
    boundary: paddle.Tensor
    values: paddle.Tensor


def make_batch(rng: np.random.RandomState, size: int) -> Batch:
    """Points in the unit square, and points at t = 0, where u is a sine wave."""
    interior = rng.rand(size, 2)
    boundary = rng.rand(size, 2) * [1, 0]
    values = np.sin(2 * np.pi * boundary[:, :1])
    return Batch(*(paddle.to_tensor(array.astype("float32")) for array in (interior, boundary, values)))


def derivative_first(net: paddle.nn.Layer, batch: Batch) -> paddle.Tensor:
    return equation_loss(net, batch.interior) + boundary_loss(net, batch.boundary, batch.values)


def value_first(net: paddle.nn.Layer, batch: Batch) -> paddle.Tensor:
    return boundary_loss(net, batch.boundary, batch.values) + equation_loss(net, batch.interior)


def backward_then_all_reduce(net: paddle.DataParallel, forward: Callable[[], paddle.Tensor]) -> paddle.Tensor:
    """The remedy: keep DataParallel's hooks out of the backward pass, and average afterwards."""
    from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

    with net.no_sync():
        loss = forward()
        loss.backward()
    fused_allreduce_gradients(list(net.parameters()), None)
    return loss


def main() -> None:
    width, batch = (128, 4096) if kit.is_full_size() else (32, 128)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", choices=["derivative", "value"], default="derivative")
    parser.add_argument("--sync", choices=["default", "find_unused", "no_sync"], default="default")
    parser.add_argument("--batch", type=int, default=batch)
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()

    kit.use_device()
    dist.init_parallel_env()
    model = MLP(width)
    kit.seed_weights(model)
    phase = kit.Phase(
        model,
        paddle.optimizer.Adam(1e-3, parameters=model.parameters()),
        derivative_first if args.first == "derivative" else value_first,
        wrap=partial(paddle.DataParallel, find_unused_parameters=args.sync == "find_unused"),
        backward=backward_then_all_reduce if args.sync == "no_sync" else kit.plain_backward,
    )
    kit.train(phase, partial(make_batch, size=args.batch), args.batch, args.steps)


if __name__ == "__main__":
    main()
