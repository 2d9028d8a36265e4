// The optional kinds of arithmetic: finding them, and enabling them on a logical device.
#pragma once

#include <memory>
#include <vector>

#include "backends/vulkan/device.hpp"

namespace sporkle::vulkan {

hal::Arithmetic find_arithmetic(const Physical& physical, const hal::Options& options,
                                DeviceInfo& info);

/// It adds to the structures and extensions that are there already, since Vulkan allows one of
/// each. The result must outlive `info`.
std::shared_ptr<void> enable_arithmetic(const hal::Arithmetic& arithmetic,
                                        std::vector<const char*>& extensions,
                                        VkDeviceCreateInfo& info);

/// For a device with subgroups. If so, a kernel that uses them must ask for the arithmetic's size.
bool offers_subgroup_sizes(const Physical& physical);

}  // namespace sporkle::vulkan
