"""A small training run with the fault that the first argument names."""

import os
import sys

import matrix_kit as kit
import paddle
import paddle.distributed as dist

FAULT = sys.argv[1]


def make_batch(rng):
    return paddle.to_tensor(rng.randn(8, 4).astype("float32"))


def loss(net, batch):
    value = (net(batch) - 1).square().mean()
    return value * float("nan") if FAULT == "nan" and kit.rank() == 1 else value


def backward(net, forward):
    if FAULT not in ("unsynchronised", "summed"):
        return kit.plain_backward(net, forward)
    with net.no_sync():
        value = kit.plain_backward(net, forward)
    if FAULT == "summed":
        for weight in net.parameters():
            if not weight.stop_gradient:
                dist.all_reduce(weight.grad)
    return value


if FAULT == "alone":
    os.environ["PADDLE_TRAINERS_NUM"] = "1"
kit.use_device()
dist.init_parallel_env()
model = paddle.nn.Sequential(paddle.nn.Linear(4, 6), paddle.nn.BatchNorm1D(6), paddle.nn.Linear(6, 1))
# Neither the ranks' different first weights nor their BatchNorm statistics are faults.
kit.seed_weights(model, seed=kit.rank())
rate = 0.02 if FAULT == "rate" and kit.rank() == 1 else 0.01
optimizer = paddle.optimizer.SGD(rate, parameters=model.parameters())
kit.train(kit.Phase(model, optimizer, loss, backward=backward), make_batch, samples=8)
