#pragma once

#include "device/backend.hpp"

namespace sporkle::vulkan {

hal::Backend backend();

}  // namespace sporkle::vulkan
