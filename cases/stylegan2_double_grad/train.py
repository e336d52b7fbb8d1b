"""Trains StyleGAN2-ADA with the path-length and R1 penalties in every step."""

from __future__ import annotations

import argparse
from dataclasses import replace
from functools import partial

import matrix_kit as kit
import paddle
import paddle.distributed as dist
from custom_gather import check_gather, load_gather
from losses import Losses, make_batch
from networks import FULL, SMALL, Discriminator, Generator


def adam(model: paddle.nn.Layer) -> paddle.optimizer.Optimizer:
    return paddle.optimizer.Adam(0.0025, beta1=0.0, beta2=0.99, parameters=model.parameters())


def main() -> None:
    size = FULL if kit.is_full_size() else SMALL
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-augment", action="store_true", help="drop the pipe, and so the custom op")
    parser.add_argument("--batch", type=int, default=size.batch)
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    size = replace(size, batch=args.batch)

    kit.use_device()
    gather = None if args.no_augment else load_gather()
    dist.init_parallel_env()
    if gather is not None and not kit.is_timing_pass():
        check_gather(gather)

    generator, discriminator = Generator(size), Discriminator(size)
    kit.seed_weights(generator, seed=0, std=1.0)
    kit.seed_weights(discriminator, seed=1, std=1.0)
    losses = Losses(generator, discriminator, gather)
    phases = [
        kit.Phase(generator, adam(generator), losses.of_generator, name="generator"),
        kit.Phase(discriminator, adam(discriminator), losses.of_discriminator, name="discriminator"),
    ]
    kit.train(phases, partial(make_batch, size=size), size.batch, args.steps)


if __name__ == "__main__":
    main()
