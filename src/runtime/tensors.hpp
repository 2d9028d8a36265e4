// Moves arrays into tensors and back, for Sporkle's own use, which a Sequence need not refuse.
#pragma once

#include <optional>
#include <string_view>

#include "device/device.hpp"
#include "sporkle/tensor.hpp"

namespace sporkle::detail {

/// Its memory may hold an earlier call's data, so it is written whole before a user sees it.
Tensor uninitialised(const Device& device, const Shape& shape, DType dtype,
                     std::optional<Layout> layout = {});
/// The same, for one that only carries a host array in or out, as `direction` says.
Tensor in_transit(const Device& device, const Shape& shape, DType dtype, hal::Memory direction);

void store(const Tensor& tensor, const ArrayView& values);
Tensor upload(const Device& device, const ArrayView& values, DType dtype);
Array download(const Tensor& tensor);
/// The memory behind `destination` is dense and writable.
void download(const Tensor& tensor, const ArrayView& destination);

/// Whether the device can use the array's own memory as a tensor of `dtype`.
bool can_lend(const Device& device, const ArrayView& values, DType dtype);
/// A tensor in that memory, for use within one call.
Tensor lend(const Device& device, const ArrayView& values);

/// Whether two handles are of one tensor.
bool is_same(const Tensor& a, const Tensor& b);

/// Returns `tensor`. Throws InputError if it lives on another device.
const Tensor& require_on(const Device& device, const Tensor& tensor, std::string_view operation,
                         std::string_view name);

}  // namespace sporkle::detail
