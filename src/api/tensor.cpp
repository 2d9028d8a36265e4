#include "sporkle/tensor.hpp"

#include "api/state.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"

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
}

Array Tensor::read() const {
  Array values = detail::Access::make(device(), shape(), dtype());
  detail::runtime_of(device()).read(*state_->buffer, values);
  return values;
}

void Tensor::write(const ArrayView& values) {
  if (values.shape() != shape()) {
    fail("writing a tensor: the values must have its shape, {}; got {}", format_shape(shape()),
         format_shape(values.shape()));
  }
  state_->written = detail::runtime_of(device()).write(*state_->buffer, values, dtype());
}

}  // namespace sporkle
