#pragma once

#include <cstdint>

#include "core/thread_pool.hpp"
#include "sporkle/array.hpp"

namespace sporkle {

/// Normally distributed values with mean 0. They depend on the seed, and not on the threads.
Array random_normal(const Shape& shape, DType dtype, std::uint64_t seed, float deviation,
                    ThreadPool& threads);

}  // namespace sporkle
