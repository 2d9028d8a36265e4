#pragma once

#include <memory>

#include "backends/opengl/api.hpp"
#include "device/device.hpp"

namespace sporkle::opengl {

std::unique_ptr<hal::Device> open_device(std::shared_ptr<const Api> api, EGLDeviceEXT device,
                                         bool persistent_mapping);

}  // namespace sporkle::opengl
