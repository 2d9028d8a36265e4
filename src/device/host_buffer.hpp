#pragma once

#include <cstddef>

#include "core/host_memory.hpp"
#include "device/device.hpp"

namespace sporkle::hal {

/// Ordinary memory, which no driver knows of.
class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(std::size_t bytes) : Buffer(bytes), memory_(allocate_pages(bytes)) {
    set_mapping(memory_.get());
  }

 private:
  HostMemory memory_;
};

}  // namespace sporkle::hal
