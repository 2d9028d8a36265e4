// Fills a large buffer with test data, of which little has to be uploaded.
#pragma once

#include <cstddef>

#include "device/runtime.hpp"

namespace sporkle::tuning {

/// Writes `block`, and then repeats its bytes from `origin` on, up to the buffer's byte `end`.
void write_repeating(hal::Runtime& runtime, const hal::Buffer& buffer, const ArrayView& block,
                     std::size_t origin, std::size_t end);

}  // namespace sporkle::tuning
