// All that an operator may know about a device. It never asks which backend it is on.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "core/math.hpp"
#include "device/options.hpp"
#include "sporkle/device_info.hpp"

namespace sporkle::hal {

/// The kind of source that a device compiles.
enum class Code : std::uint8_t {
  native,
  glsl,
  plain_glsl,  ///< Only as much of it as the kernel compiler writes, which is also C++.
};

/// The instruction set for native code. `baseline` is whatever the compiler targets by default.
enum class Simd : std::uint8_t { baseline, avx2, avx512 };

/// The least that a GPU must offer.
namespace baseline {
constexpr int kDescriptors = 4;  ///< Storage buffers, as the driver binds them.
constexpr int kBuffers = 8;      ///< A kernel's. The backend fits them into the descriptors.
constexpr int kThreads = 128;
constexpr std::size_t kSharedMemoryBytes = 16 * kKiB;
constexpr std::int64_t kGroups = 65535;
}  // namespace baseline

/// The size of workgroup that suits most kernels, on a device that allows it.
constexpr int kUsualThreads = 256;

/// A device that finishes nothing for so long has hung.
constexpr double kPatienceSeconds = 120;

/// Buffers come in multiples of this, so a kernel may read the rest of a word or a vector.
constexpr std::size_t kBufferGrain = 256;

/// The figures that the cost model works from. They steer speed, never results.
struct Machine {
  int cores = 1;                   ///< Units that each run whole workgroups.
  int lanes = 1;                   ///< float32 multiply-adds per core and cycle.
  double cycles_per_second = 1e9;  ///< The cores' clock.
  std::size_t near_bytes = 0;      ///< A core's fastest memory: L1, or shared memory.
  std::size_t private_bytes = 0;   ///< All the cache that a core has to itself.
  std::size_t register_bytes = 0;  ///< A GPU core's register file.
  double bytes_per_cycle = 1;      ///< What a core can draw from the cache that all share.
  double latency_cycles = 0;       ///< The wait for that cache.
  double unevenness = 0;           ///< How much slower than the rest a core may run, as a fraction.
  double launch_seconds = 0;       ///< What a dependent launch adds.
  std::size_t shared_cache_bytes = 0;    ///< The cache that all cores share.
  double memory_bytes_per_second = 1e9;  ///< For what does not fit in it.
  double matrix_speedup = 1;             ///< Of matrix units, if there are any, over the lanes.
  bool cores_are_guessed = false;
  /// The 32-bit registers that one thread of the smallest subgroup can have. More would spill.
  std::int64_t thread_registers = 255;

  /// The figures above move only in large steps, so that noise changes no choice of a kernel. This
  /// is the rest: how many times longer arithmetic takes than they predict.
  double slowdown = 1;
  /// A GPU that has yet to be rated. Its slowdown is that of the slowest GPUs.
  bool is_unmeasured = false;

  [[nodiscard]] double peak_flops() const { return 2.0 * cores * lanes * cycles_per_second; }
  [[nodiscard]] double sustained_flops() const { return peak_flops() / slowdown; }
};

/// A product of [rows x depth] and [depth x columns].
struct MatrixShape {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;

  [[nodiscard]] std::int64_t products() const { return rows * columns * depth; }
  bool operator==(const MatrixShape&) const = default;
};

/// A subgroup multiplies float16 matrices of one shape into float32 sums.
struct MatrixUnits {
  MatrixShape shape;
  std::int64_t subgroup_threads = 0;
  bool bfloat16 = false;  ///< And bfloat16 ones.
  /// If they also multiply int8 into int32, the depth of those matrices: the same, or twice it.
  std::int64_t int8_depth = 0;
  /// A thread holds the elements of a left matrix, and of a matrix of sums, that NVIDIA's `mma`
  /// instruction gives it. A kernel can then go from one to the other in registers.
  bool has_mma_layout = false;
};

/// What a shader may compute with, beyond core GLSL. prelude.glsl says how it asks for each.
struct Arithmetic {
  /// A subgroup's threads, if they can shuffle and reduce among themselves; else zero.
  std::int64_t subgroup_threads = 0;
  bool float16 = false;       ///< float16_t and its vectors, in variables and in shared memory.
  bool dot_products = false;  ///< The prelude's dot products of four bytes are single instructions.

  /// The macros that tell the prelude so.
  [[nodiscard]] std::string definitions() const;
};

struct Capabilities {
  static constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

  Code code = Code::glsl;
  Simd simd = Simd::baseline;
  std::string c_compiler;  ///< The command that makes native code for it.

  /// Kernels take any host memory as a buffer, and work is done when submit() returns.
  bool is_host = false;

  /// Kernels reach mapped memory as fast as any other, so a stream needs no staging.
  bool unified_memory = false;
  /// Uploads and downloads run beside kernels.
  bool copy_queues = false;
  bool has_timestamps = true;
  /// Its programs may have statistics.
  bool reports_spills = false;
  /// It is a driver with no card. Nothing runs there, so nothing is measured or checked.
  bool only_compiles = false;

  /// GLSL can store a single float16.
  bool float16_storage = false;
  std::optional<MatrixUnits> matrix_units;
  /// In their place, if they measured no faster than the lanes. Only the probe runs on these.
  std::optional<MatrixUnits> slow_matrix_units;
  /// Kernels can compute in these types.
  bool float64 = false;
  bool int64 = false;

  Arithmetic arithmetic;

  /// The most that a kernel can index through one binding.
  std::size_t max_buffer_bytes = 0;
  /// If it is more than that, the most that one allocation holds. Kernels take such a one in parts.
  std::size_t max_tensor_bytes = 0;
  /// What a user's whole shader may bind: so many buffers, and if it is not zero, so much of each.
  int descriptors = baseline::kBuffers;
  std::size_t max_descriptor_bytes = 0;
  /// For a buffer that an algorithm could do without, and that must not crowd out the tensors.
  std::size_t max_scratch_bytes = 0;
  std::int64_t max_groups = kUnlimited;      ///< Per launch.
  std::size_t shared_memory_bytes = 0;       ///< Per workgroup.
  std::int64_t max_threads = kUsualThreads;  ///< Per workgroup.

  /// How many loop iterations, in all, one thread may run. llvmpipe silently ends loops there.
  std::int64_t max_loop_iterations = kUnlimited;

  /// Longer work is cut into several submissions: some drivers reset a GPU after 0.5 s.
  double max_submission_seconds = std::numeric_limits<double>::infinity();

  double patience_seconds = kPatienceSeconds;

  Machine machine;

  /// For a kernel that works with any power of two from baseline::kThreads up.
  [[nodiscard]] int usual_threads() const {
    return max_threads >= kUsualThreads ? kUsualThreads : baseline::kThreads;
  }
  [[nodiscard]] std::size_t max_allocation_bytes() const {
    return std::max(max_buffer_bytes, max_tensor_bytes);
  }
  [[nodiscard]] bool is_software() const { return max_loop_iterations != kUnlimited; }
};

/// Throws OutOfMemoryError, which begins with `what`, if one buffer cannot hold `bytes`.
void require_fits(const DeviceInfo& info, const Capabilities& device, std::size_t bytes,
                  std::string_view what);

/// On every chip that has NVIDIA's extensions for counting cores.
constexpr std::int64_t kNvidiaThreadRegisters = 255;

/// A GPU's limits as its driver states them.
struct GpuLimits {
  std::int64_t buffers = 0;
  std::int64_t threads = 0;
  std::int64_t groups = 0;
  std::size_t shared_memory_bytes = 0;
  std::size_t buffer_bytes = 0;
  int cores = 0;  ///< Zero if the driver does not say.
  bool float64 = false;
  bool int64 = false;
  std::int64_t thread_registers = 0;  ///< Zero if the driver does not say.
};

/// What both GPU backends derive from the limits. Sets `info.unusable_reason` if they are below the
/// baseline.
Capabilities gpu_capabilities(const GpuLimits& limits, const Options& options, DeviceInfo& info);

}  // namespace sporkle::hal
