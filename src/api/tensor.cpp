#include "sporkle/tensor.hpp"

#include "core/error.hpp"
#include "core/shape.hpp"
#include "runtime/device.hpp"
#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"

namespace sporkle {

Tensor::Tensor(std::shared_ptr<detail::TensorState> state) : state_(std::move(state)) {}

DType Tensor::dtype() const {
  return state_->dtype;
}

const Shape& Tensor::shape() const {
  return state_->shape;
}

Strides Tensor::strides() const {
  return dense_strides(shape());
}

std::int64_t Tensor::size() const {
  return element_count(shape());
}

std::optional<Layout> Tensor::layout() const {
  return state_->layout;
}

const Device& Tensor::device() const {
  return state_->device;
}

bool Tensor::ready() const {
  return detail::runtime_of(device()).timeline().has_passed(state_->written);
}

void Tensor::wait() const {
  detail::runtime_of(device()).timeline().wait(state_->written);
  detail::runtime_of(device()).faults().report(state_->buffer);
}

Array Tensor::read() const {
  detail::refuse_while_recording("reading a tensor");
  detail::runtime_of(device()).faults().report(state_->buffer);
  return detail::download(*this);
}

void Tensor::read_into(void* destination, std::size_t bytes) const {
  detail::refuse_while_recording("reading a tensor");
  require_room(destination, bytes, shape(), dtype());
  detail::runtime_of(device()).faults().report(state_->buffer);
  detail::runtime_of(device()).read(*state_->buffer, destination, bytes);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes what the handle points to.
void Tensor::write(const ArrayView& values) {
  if (values.shape() != shape()) {
    fail("writing a tensor: the values must have its shape, {}; got {}", format_shape(shape()),
         format_shape(values.shape()));
  }
  detail::refuse_while_recording("writing a tensor");
  detail::store(*this, values);
}

}  // namespace sporkle
