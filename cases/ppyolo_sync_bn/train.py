"""Trains PP-YOLO tiny or YOLOv3-Darknet53, in the order of steps that PaddleDetection uses."""

from __future__ import annotations

import argparse
from functools import partial

import matrix_kit as kit
import paddle
import paddle.distributed as dist
from detector import ppyolo_tiny, yolov3_darknet53
from loss import make_batch, yolo_loss

# Each model's builder, and its image side and batch at the full size.
MODELS = {"ppyolo_tiny": (ppyolo_tiny, 320, 32), "darknet53": (yolov3_darknet53, 608, 8)}


def quantise(model: paddle.nn.Layer) -> None:
    """Put fake quantisation around the convolutions, in place."""
    try:
        from paddle.quantization import ImperativeQuantAware
    except ImportError:
        from paddle.fluid.contrib.slim.quantization import ImperativeQuantAware

    ImperativeQuantAware(
        quantizable_layer_type=["Conv2D", "Linear"],
        weight_quantize_type="channel_wise_abs_max",
        activation_quantize_type="moving_average_abs_max",
    ).quantize(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="ppyolo_tiny")
    parser.add_argument("--norm", choices=["sync_bn", "bn"], default="sync_bn")
    parser.add_argument("--qat", action="store_true", help="train with quantisation awareness")
    parser.add_argument("--model-first", action="store_true", help="build the model, then set the device")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    build, side, batch = MODELS[args.model]
    if not kit.is_full_size():
        side, batch = 64, 4
    batch = args.batch or batch

    if not args.model_first:
        kit.use_device()
    model = build(kit.is_full_size())
    kit.seed_weights(model)
    if args.qat:
        quantise(model)
    if args.model_first:
        kit.use_device()
    dist.init_parallel_env()
    # As in PaddleDetection, sync_bn means plain BatchNorm on one card.
    if args.norm == "sync_bn" and dist.get_world_size() > 1:
        model = paddle.nn.SyncBatchNorm.convert_sync_batchnorm(model)

    # The rate is that of the first steps of a warm-up.
    optimizer = paddle.optimizer.Momentum(1e-5, 0.9, parameters=model.parameters(), weight_decay=5e-4)
    batches = partial(make_batch, batch=batch, side=side)
    kit.train(kit.Phase(model, optimizer, yolo_loss), batches, batch, args.steps)


if __name__ == "__main__":
    main()
