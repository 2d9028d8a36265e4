// Cooperative matrices, and the features that a kernel needs beside them. With headers that are too
// old to know them, no device has any.
#pragma once

#include <memory>
#include <optional>

#include "backends/vulkan/device.hpp"

namespace sporkle::vulkan {

/// The largest shape that multiplies float16 into float32 sums, if there is one.
std::optional<hal::MatrixUnits> find_matrix_units(const Physical& physical);

/// Adds to `extensions` and to the chain of `info`, which then points into the result.
std::shared_ptr<void> enable_matrix_units(const hal::MatrixUnits& units,
                                          std::vector<const char*>& extensions,
                                          VkDeviceCreateInfo& info);

}  // namespace sporkle::vulkan
