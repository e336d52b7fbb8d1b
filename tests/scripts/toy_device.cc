// The least that Paddle accepts as a device plug-in: one device, "toy", that lists a float32 tanh kernel.
#include "paddle/phi/backends/device_ext.h"
#include "paddle/phi/capi/include/c_kernel_registry.h"

template <typename... Arguments>
void DoNothing(C_Status (*&call)(Arguments...)) {
  call = [](Arguments...) { return C_SUCCESS; };
}

template <typename... Calls>
void AllDoNothing(Calls&... calls) {
  (DoNothing(calls), ...);
}

void InitPlugin(CustomRuntimeParams* params) {
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(params);
  params->device_type = const_cast<char*>("toy");
  params->sub_device_type = const_cast<char*>("1");
  C_DeviceInterface& it = *params->interface;
  AllDoNothing(it.set_device, it.get_device, it.create_stream, it.destroy_stream, it.create_event,
               it.record_event, it.destroy_event, it.synchronize_device, it.synchronize_stream,
               it.synchronize_event, it.stream_wait_event, it.device_memory_allocate,
               it.device_memory_deallocate, it.memory_copy_h2d, it.memory_copy_d2h, it.memory_copy_d2d);
  it.device_memory_stats = [](C_Device, size_t* all, size_t* free) { return *all = *free = 1 << 30, C_SUCCESS; };
  it.device_min_chunk_size = [](C_Device, size_t* size) { return *size = 256, C_SUCCESS; };
  it.get_device_count = [](size_t* count) { return *count = 1, C_SUCCESS; };
  it.get_device_list = [](size_t* ids) { return *ids = 0, C_SUCCESS; };
  PD_KernelArgumentType tensor = PD_ARG_TYPE_TENSOR;
  PD_RegisterPhiKernel(
      "tanh", "toy", PD_DataType::FLOAT32, PD_DataLayout::ANY, 1, &tensor, 0, nullptr, 1, &tensor,
      [](const PD_KernelKey*, PD_Kernel*) {}, [](PD_KernelContext*) {}, nullptr);
}
