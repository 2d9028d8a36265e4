#pragma once

#include "device/backend.hpp"

namespace sporkle::opengl {

hal::Backend backend();

}  // namespace sporkle::opengl
