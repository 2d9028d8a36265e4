#include "sporkle/device.hpp"

#include "core/math.hpp"
#include "core/shape.hpp"
#include "runtime/context.hpp"
#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"
#include "sporkle/context.hpp"

namespace sporkle {

Device::Device(std::string_view name, int threads)
    : Device(Context({.threads = threads}).device(name)) {}

Device::Device(std::shared_ptr<detail::DeviceState> state,
               std::shared_ptr<detail::ContextState> automatic)
    : state_(std::move(state)), automatic_(std::move(automatic)) {}

int Device::threads() const {
  return detail::Access::state(detail::Access::nearest(*this)).host_threads().size();
}

const DeviceInfo& Device::info() const {
  return state_ ? state_->runtime.info() : automatic_->home_adapter().info;
}

Tensor Device::tensor(const ArrayView& values, std::optional<Layout> layout) const {
  detail::refuse_while_recording("copying an array to a tensor");
  Tensor tensor = detail::uninitialised(*this, values.shape(), values.dtype(), layout);
  detail::store(tensor, values);
  return tensor;
}

Tensor Device::empty(const Shape& shape, DType dtype, std::optional<Layout> layout) const {
  Tensor tensor = detail::uninitialised(*this, shape, dtype, layout);
  static constexpr std::uint64_t kZero = 0;
  const auto words = static_cast<std::int64_t>(ceil_div(byte_count(shape, dtype), sizeof(kZero)));
  detail::TensorState& state = detail::Access::state(tensor);
  state.written = detail::runtime_of(state.device)
                      .write(*state.buffer, {&kZero, DType::uint64, {words}, {0}}, DType::uint64);
  return tensor;
}

void Device::synchronize() const {
  const std::vector<Device> devices = state_ ? std::vector{*this} : automatic_->open_devices();
  for (const Device& device : devices) {
    hal::Timeline& timeline = detail::runtime_of(device).timeline();
    timeline.wait(timeline.last_submitted());
  }
  for (const Device& device : devices) detail::runtime_of(device).faults().report();
}

std::int64_t Device::shaders_compiled() const {
  std::int64_t shaders = 0;
  for (const Device& device : automatic_ ? automatic_->open_devices() : std::vector{*this}) {
    shaders += device.state_->runtime.shaders_compiled();
  }
  return shaders;
}

bool Device::operator==(const Device& other) const {
  if (automatic_ && other.automatic_) return automatic_ == other.automatic_;
  return &detail::Access::state(*this) == &detail::Access::state(other);
}

}  // namespace sporkle
