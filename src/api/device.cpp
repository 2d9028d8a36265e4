#include "sporkle/device.hpp"

#include "api/state.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "sporkle/context.hpp"

namespace sporkle {

Device::Device(std::string_view name) : Device(Context().device(name)) {}

Device::Device(std::shared_ptr<detail::DeviceState> state) : state_(std::move(state)) {}

const DeviceInfo& Device::info() const {
  return state_->runtime.info();
}

Tensor Device::tensor(const ArrayView& values, std::optional<Layout> layout) const {
  Tensor tensor = empty(values.shape(), values.dtype(), layout);
  tensor.write(values);
  return tensor;
}

Tensor Device::empty(const Shape& shape, DType dtype, std::optional<Layout> layout) const {
  if (layout && shape.size() != 3 && shape.size() != 4) {
    fail("a tensor in the layout {} must have four axes, or three and no batch; got {}",
         to_string(*layout), format_shape(shape));
  }
  hal::Lease buffer = state_->runtime.allocate(byte_count(shape, dtype), "a tensor");
  return detail::Access::make(
      std::make_shared<detail::TensorState>(*this, shape, dtype, layout, std::move(buffer)));
}

void Device::synchronize() const {
  hal::Timeline& timeline = state_->runtime.timeline();
  timeline.wait(timeline.last_submitted());
}

std::int64_t Device::shaders_compiled() const {
  return state_->runtime.shaders_compiled();
}

bool Device::operator==(const Device& other) const {
  return state_ == other.state_;
}

}  // namespace sporkle
