#include "device/device.hpp"

#include <algorithm>
#include <atomic>

namespace sporkle::hal {
namespace {

std::uint64_t next_buffer_id() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

Launch::Words Launch::words() const {
  Words words{static_cast<std::uint32_t>(first_group), argument};
  std::ranges::copy_backward(parameters, words.end());
  return words;
}

Interval Interval::from_ticks(std::uint64_t start, std::uint64_t end, unsigned bits,
                              double tick_seconds) {
  constexpr unsigned kExactBits =
      48;  // Some counters began decades ago, and a double would round them.
  const std::uint64_t valid = (std::uint64_t{1} << std::min(bits, kExactBits)) - 1;
  const double first = static_cast<double>(start & valid) * tick_seconds;
  return {first, first + (static_cast<double>((end - start) & valid) * tick_seconds)};
}

Buffer::Buffer(std::size_t size, void* mapping)
    : size_(size), mapping_(mapping), id_(next_buffer_id()) {}

}  // namespace sporkle::hal
