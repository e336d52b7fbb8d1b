"""A backbone, an FPN and the YOLOv3 head, put together at either size."""

from __future__ import annotations

import paddle
import paddle.nn.functional as F
from darknet import Darknet, darknet_fpn
from layers import Level
from loss import ANCHORS_A_LEVEL, CLASSES
from paddle import nn
from ppyolo_tiny import MobileNetV3, tiny_fpn


class Detector(nn.Layer):
    """Returns the head's raw predictions at strides 32, 16 and 8."""

    def __init__(self, backbone: nn.Layer, fpn: list[Level]) -> None:
        super().__init__()
        self.backbone = backbone
        self.routes = nn.LayerList([level.route for level in fpn])
        self.tips = nn.LayerList([level.tip for level in fpn])
        self.transitions = nn.LayerList([level.transition for level in fpn[:-1]])
        self.head = nn.LayerList(
            [nn.Conv2D(level.width, ANCHORS_A_LEVEL * (5 + CLASSES), 1) for level in fpn]
        )

    def forward(self, images: paddle.Tensor) -> list[paddle.Tensor]:
        predictions = []
        route = None
        for level, feature in enumerate(reversed(self.backbone(images))):
            if route is not None:
                carried = F.interpolate(self.transitions[level - 1](route), scale_factor=2.0)
                feature = paddle.concat([carried, feature], axis=1)
            route = self.routes[level](feature)
            predictions.append(self.head[level](self.tips[level](route)))
        return predictions


def ppyolo_tiny(full: bool) -> Detector:
    backbone = MobileNetV3(shallow=not full)
    return Detector(backbone, tiny_fpn(backbone.channels, (160, 128, 96) if full else (40, 32, 24)))


def yolov3_darknet53(full: bool) -> Detector:
    backbone = Darknet(32, (1, 2, 8, 8, 4)) if full else Darknet(2, (1, 1, 1, 1, 1))
    return Detector(backbone, darknet_fpn(backbone.channels))
