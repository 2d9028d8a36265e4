#include "runtime/tensors.hpp"

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "runtime/context.hpp"
#include "runtime/device.hpp"

namespace sporkle::detail {
namespace {

Tensor tensor_in(hal::Memory memory, const Device& device, const Shape& shape, DType dtype,
                 std::optional<Layout> layout) {
  Device home = Access::fixed(device);
  ContextState* const automatic = Access::automatic(device);
  if (automatic != nullptr && dtype == DType::float64 && !runtime_of(home).capabilities().float64)
    home = automatic->host();
  hal::Lease buffer = runtime_of(home).allocate_tensor(byte_count(shape, dtype), memory);
  return Access::make(
      make_process_local<TensorState>(home, shape, dtype, layout, std::move(buffer)));
}

}  // namespace

Tensor uninitialised(const Device& device, const Shape& shape, DType dtype,
                     std::optional<Layout> layout) {
  if (layout && shape.size() != 3 && shape.size() != 4) {
    fail("a tensor in the layout {} must have four axes, or three and no batch; got {}",
         to_string(*layout), format_shape(shape));
  }
  return tensor_in(hal::Memory::device, device, shape, dtype, layout);
}

Tensor in_transit(const Device& device, const Shape& shape, DType dtype, hal::Memory direction) {
  return tensor_in(direction, device, shape, dtype, std::nullopt);
}

void store(const Tensor& tensor, const ArrayView& values) {
  TensorState& state = Access::state(tensor);
  note_written(
      state, runtime_of(state.device).write(*state.buffer, values, state.dtype, hal::IfBusy::wait));
}

Tensor upload(const Device& device, const ArrayView& values, DType dtype) {
  Tensor tensor = uninitialised(device, values.shape(), dtype);
  store(tensor, values);
  return tensor;
}

Array download(const Tensor& tensor) {
  const TensorState& state = Access::state(tensor);
  Array values = Access::make(state.device, state.shape, state.dtype);
  runtime_of(state.device).read(*state.buffer, values);
  return values;
}

void download(const Tensor& tensor, const ArrayView& destination) {
  runtime_of(tensor.device())
      .read(*Access::state(tensor).buffer, const_cast<void*>(destination.data()),
            byte_count(destination.shape(), destination.dtype()));
}

bool can_lend(const Device& device, const ArrayView& values, DType dtype) {
  return runtime_of(device).capabilities().is_host && values.dtype() == dtype &&
         values.is_dense() && is_aligned(values);
}

Tensor lend(const Device& device, const ArrayView& values) {
  auto buffer = std::make_shared<const hal::Buffer>(byte_count(values.shape(), values.dtype()),
                                                    const_cast<void*>(values.data()));
  return Access::make(make_process_local<TensorState>(device, values.shape(), values.dtype(),
                                                      std::nullopt, std::move(buffer)));
}

bool is_same(const Tensor& a, const Tensor& b) {
  return &Access::state(a) == &Access::state(b);
}

const Tensor& require_on(const Device& device, const Tensor& tensor, std::string_view operation,
                         std::string_view name) {
  if (tensor.device() != device) {
    const std::string& other = tensor.device().info().id;
    fail("{}: all tensors must be on {}; got the {} on {}{}", operation, device.info().id, name,
         other, other == device.info().id ? " as opened a second time" : "");
  }
  return tensor;  // NOLINT(bugprone-return-const-ref-from-parameter): callers pass their arguments.
}

}  // namespace sporkle::detail
