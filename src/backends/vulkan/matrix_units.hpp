// Cooperative matrices, and the features that a kernel needs beside them. With headers that are too
// old to know them, no device has any.
#pragma once

#include <memory>
#include <optional>

#include "backends/vulkan/device.hpp"

namespace sporkle::vulkan {

/// The largest shape that multiplies float16 into float32 sums, if there is one and the driver does
/// not emulate it.
std::optional<hal::MatrixUnits> find_matrix_units(const Physical& physical);

/// Whether a kernel on matrix units must ask for their size of subgroup. If not, it gets no other.
bool sets_subgroup_size(const Physical& physical);

/// Adds to `extensions` and to the chain of `info`, which then points into the result.
std::shared_ptr<void> enable_matrix_units(const hal::MatrixUnits& units,
                                          std::vector<const char*>& extensions,
                                          VkDeviceCreateInfo& info);

}  // namespace sporkle::vulkan
