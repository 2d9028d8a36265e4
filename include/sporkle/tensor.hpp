#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "sporkle/array.hpp"
#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/types.hpp"

namespace sporkle {

namespace detail {
struct TensorState;
}  // namespace detail

/// A dense array in a device's memory. Operators may return one before it is computed; passing it
/// on or reading it needs no waiting by the caller.
class SPORKLE_API Tensor {
 public:
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] Strides strides() const;
  [[nodiscard]] std::int64_t size() const;

  /// Known if it was stated when the tensor was made, or if a convolution made it.
  [[nodiscard]] std::optional<Layout> layout() const;

  [[nodiscard]] const Device& device() const;

  /// These concern the work that writes this tensor, and say nothing about other tensors.
  [[nodiscard]] bool ready() const;
  void wait() const;

  /// Waits, and copies the elements to the host.
  [[nodiscard]] Array read() const;
  /// The same, into memory of exactly their size.
  void read_into(void* destination, std::size_t bytes) const;

  /// Replaces the elements with `values`, which have the same shape. A floating-point tensor takes
  /// values of any dtype; any other tensor takes only its own.
  void write(const ArrayView& values);

 private:
  friend struct detail::Access;
  explicit Tensor(std::shared_ptr<detail::TensorState> state);

  std::shared_ptr<detail::TensorState> state_;
};

}  // namespace sporkle
