"""The checks that need no second rank, with the fault that the first argument names."""

import sys

import matrix_kit as kit
import numpy as np
import paddle

FAULT = sys.argv[1]

kit.use_device()
kit.note("a remark from the script")
if FAULT == "unavailable":
    kit.unavailable("needs a tape drive")

point = np.array([1.0, 2.0, 3.0])
x = paddle.to_tensor(point, stop_gradient=False)
square = x * (x.detach() if FAULT == "detached" else x)
square.sum().backward()
kit.check_derivative("slope", lambda values: (values**2).sum(), point, x.grad.numpy())
kit.check_close("square", square.numpy(), point ** (3 if FAULT == "value" else 2))
kit.check("own check", FAULT != "own", "planted")
