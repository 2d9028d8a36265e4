#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "sporkle/array.hpp"
#include "sporkle/device_info.hpp"
#include "sporkle/export.h"
#include "sporkle/types.hpp"

namespace sporkle {

class Tensor;

namespace detail {
struct Access;
class ContextState;
struct DeviceState;
}  // namespace detail

/// An open CPU or GPU. Results are as if its work ran in the order in which it was asked for.
class SPORKLE_API Device {
 public:
  /// Short for `Context({.threads = threads}).device(name)`. Open a device once and copy the
  /// handle: two that were opened in different contexts need not accept each other's tensors.
  explicit Device(std::string_view name, int threads = 0);

  /// The CPU threads that its context computes and copies with.
  [[nodiscard]] int threads() const;

  /// For "auto", of the device that its tensors are on.
  [[nodiscard]] const DeviceInfo& info() const;

  /// Copies `values` to the device, keeping their dtype. Stating the `layout` is optional, and lets
  /// operators refuse a tensor that is in another.
  [[nodiscard]] Tensor tensor(const ArrayView& values, std::optional<Layout> layout = {}) const;

  /// A tensor of zeros.
  [[nodiscard]] Tensor empty(const Shape& shape, DType dtype = DType::float32,
                             std::optional<Layout> layout = {}) const;

  /// Waits for all the work asked for so far.
  void synchronize() const;

  /// How many shaders it has compiled from source, and not found in the cache.
  [[nodiscard]] std::int64_t shaders_compiled() const;

  bool operator==(const Device& other) const;

 private:
  friend struct detail::Access;
  Device(std::shared_ptr<detail::DeviceState> state,
         std::shared_ptr<detail::ContextState> automatic);

  std::shared_ptr<detail::DeviceState> state_;  // Null for "auto", which has the next.
  std::shared_ptr<detail::ContextState> automatic_;
};

}  // namespace sporkle
