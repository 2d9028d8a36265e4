#pragma once

#include "device/backend.hpp"

namespace sporkle::cpu {

hal::Backend backend();

}  // namespace sporkle::cpu
