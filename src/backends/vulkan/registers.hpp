// What a driver says about registers: how many a thread has, and whether a pipeline ran out.
#pragma once

#include <cstdint>
#include <optional>

#include "backends/vulkan/device.hpp"

namespace sporkle::vulkan {

/// For GpuLimits::thread_registers.
std::int64_t thread_registers(const Physical& physical);

/// For a pipeline that was made to capture them. There are none unless they count spills.
std::optional<hal::Statistics> statistics_of(const Api& api, VkPipeline pipeline);

}  // namespace sporkle::vulkan
