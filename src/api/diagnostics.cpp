#include "sporkle/diagnostics.hpp"

#include <fmt/format.h>

#include "runtime/device.hpp"

namespace sporkle {

std::string describe_limits(const Device& device) {
  const hal::Capabilities& has = detail::runtime_of(device).capabilities();
  if (has.is_host) return fmt::format("threads: {}\n", device.threads());
  const std::int64_t subgroup = has.arithmetic.subgroup_threads;
  std::string text = fmt::format(
      "threads in a workgroup: {}\nthreads in a subgroup: {}\nworkgroups in a launch: {}\n"
      "storage buffers: {}\nshared memory: {} KiB\nlargest buffer: {} MiB\n"
      "largest tensor: {} MiB\n",
      has.max_threads, subgroup > 0 ? fmt::to_string(subgroup) : "not used", has.max_groups,
      has.descriptors, has.shared_memory_bytes / kKiB, has.max_buffer_bytes / kMiB,
      has.max_allocation_bytes() / kMiB);
  if (const auto& units = has.matrix_units ? has.matrix_units : has.slow_matrix_units) {
    text += fmt::format("matrices: {}x{}x{}, in subgroups of {}\n", units->shape.rows,
                        units->shape.columns, units->shape.depth, units->subgroup_threads);
  }
  return text;
}

std::uint64_t work_done(const Device& device) {
  hal::Runtime& runtime = detail::runtime_of(device);
  return runtime.timeline().last_passed() + static_cast<std::uint64_t>(runtime.shaders_compiled());
}

}  // namespace sporkle
