#include "device/device.hpp"

#include <atomic>

namespace sporkle::hal {
namespace {

std::uint64_t next_buffer_id() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

Buffer::Buffer(std::size_t size, void* mapping)
    : size_(size), mapping_(mapping), id_(next_buffer_id()) {}

}  // namespace sporkle::hal
