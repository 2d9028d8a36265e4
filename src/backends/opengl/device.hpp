#pragma once

#include <memory>
#include <string>

#include "backends/opengl/api.hpp"
#include "device/device.hpp"

namespace sporkle::opengl {

/// An EGL device, and what discovery decided to use of it.
struct Physical {
  std::shared_ptr<const Api> api;
  EGLDeviceEXT handle = nullptr;
  unsigned clock_bits = 0;  ///< Zero if its timer queries are of no use.
  bool persistent_mapping = false;
  bool device_memory = true;  ///< Whether tensors are meant for the card's own memory.
  bool reports_memory = false;
  bool compiles_in_background = false;
  hal::Arithmetic arithmetic{};
  double patience_seconds = hal::kPatienceSeconds;
  std::shared_ptr<hal::DiskCache> cache;
  std::string program_key;  ///< The same wherever a program binary is valid.
};

std::unique_ptr<hal::Device> open_device(const Physical& physical);

}  // namespace sporkle::opengl
