// The probe's kernels. Each does the same job on every device, and writes to binding 0.
#pragma once

#include <cstdint>

#include "device/source.hpp"

namespace sporkle::probing {

constexpr std::int64_t kThreads = 256;  ///< In a workgroup, unless a kernel says otherwise.

/// Thread t of each workgroup starts chain c at x[t] + c, takes it through kSteps of
/// `chain = chain * a[t] + b[t]`, and writes the chains' sum. Binding 1 holds x, a and b in turn.
constexpr std::int64_t kChains = 12;
constexpr std::int64_t kSteps = 1024;
hal::Source multiply_add_kernel(const hal::Capabilities& device);

/// Workgroup g reads the g-th run of kReadWords from binding 1, which wraps around after as many
/// words as binding 2 says: a power of two, and at least kLeastWords. It writes kThreads words
/// whose sum is that of the run.
constexpr std::int64_t kReadWords = 65536;
constexpr std::int64_t kLeastWords = 4096;
hal::Source read_kernel(const hal::Capabilities& device);

/// Workgroup g copies the g-th run of kCopyWords from binding 1.
constexpr std::int64_t kCopyWords = 4096;
hal::Source copy_kernel(const hal::Capabilities& device);

/// Each subgroup starts sum s at s, adds the product of the two float16 matrices in binding 1 to it
/// as many times as the first parameter says, and writes the total of its sums. All matrices are
/// row-major. A workgroup has the device's usual threads.
constexpr std::int64_t kMatrixSums = 8;
hal::Source matrix_kernel(const hal::Capabilities& device);

}  // namespace sporkle::probing
