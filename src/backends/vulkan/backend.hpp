#pragma once

#include "device/backend.hpp"

namespace sporkle::vulkan {

struct Instance;

hal::Backend backend();

std::vector<hal::Adapter> adapters_of(const std::shared_ptr<const Instance>& instance,
                                      const hal::Options& options);

}  // namespace sporkle::vulkan
