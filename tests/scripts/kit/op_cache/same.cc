#include <vector>

#include "paddle/extension.h"

std::vector<paddle::Tensor> Same(const paddle::Tensor& x) { return {x}; }

PD_BUILD_OP(same).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(PD_KERNEL(Same));
