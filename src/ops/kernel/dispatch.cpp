#include "ops/kernel/dispatch.hpp"

#include <algorithm>

#include "compiler/emit/emit.hpp"
#include "compiler/ir/arithmetic.hpp"
#include "ops/kernel/code.hpp"

namespace sporkle::kernel {
namespace {

std::int64_t span_of(const ir::Program& program, const ir::Launch& launch,
                     const hal::Capabilities& device, int threads, std::int64_t iterations,
                     double operations) {
  if (program.form == KernelForm::cooperative) return 1;
  const bool reduces = !launch.reductions.empty();
  constexpr std::int64_t kGroupsPerCore = 8;
  const std::int64_t filling = device.machine.cores * kGroupsPerCore;
  if (device.code == hal::Code::native) {
    // Worth a thread's waking, and short enough to be shared out and interrupted. Taking a group
    // waits for the last one's stores, so groups grow where there are plenty; but not a sum's,
    // whose bits must not depend on the threads.
    constexpr double kGroupOperations = 1 << 17;
    constexpr std::int64_t kMostGrowth = 16;
    constexpr std::int64_t kLine = 64;
    const auto least = static_cast<std::int64_t>(kGroupOperations / operations) + 1;
    const std::int64_t span =
        reduces ? least : std::clamp(iterations / filling, least, least * kMostGrowth);
    return std::max(span > kLine ? round_up(span, kLine) : span,
                    reduces ? ceil_div(iterations, ir::frame::kMostPartials) : 1);
  }
  const std::int64_t batch = std::int64_t{threads} * compiler::batch_of(launch);
  if (reduces) {
    // A launch can be cut only between workgroups, so a long sum gets more of them.
    constexpr double kGroupOperations = 1 << 22;
    const double groups =
        std::max(as_double(filling), as_double(iterations) * operations / kGroupOperations);
    return round_up(ceil_div(iterations, static_cast<std::int64_t>(
                                             std::min<double>(groups, ir::frame::kMostPartials))),
                    batch);
  }
  return iterations >= batch * filling ? batch : threads;
}

double predict(const ir::Program& program, const ir::Launch& launch,
               const hal::Capabilities& device, double iterations, std::int64_t groups,
               double operations) {
  const hal::Machine& machine = device.machine;
  const bool is_cooperative = program.form == KernelForm::cooperative;
  const double threads = is_cooperative ? iterations * threads_of(program) : iterations;
  // A CPU runs a cooperative kernel's threads one by one, and vectorises the rest at best in part.
  const double host_width = is_cooperative ? 1 : machine.lanes / 4.0;
  const double width = device.is_host ? host_width : machine.lanes;
  const double lanes =
      std::min(threads, width * static_cast<double>(std::min<std::int64_t>(groups, machine.cores)));
  const double bytes = threads * static_cast<double>(launch.buffers.size() * sizeof(float));
  return machine.launch_seconds + std::max(threads * operations / lanes / machine.cycles_per_second,
                                           bytes / machine.memory_bytes_per_second);
}

}  // namespace

Dispatch dispatch_of(const ir::Program& program, const ir::Launch& launch,
                     const hal::Capabilities& device, int threads, std::int64_t iterations,
                     double operations) {
  operations = std::clamp(operations, 1.0, 1e18);
  const std::int64_t span = span_of(program, launch, device, threads, iterations, operations);
  const std::int64_t groups = ceil_div(iterations, span);
  return {span, groups,
          predict(program, launch, device, static_cast<double>(iterations), groups, operations)};
}

void begin_block(std::vector<std::uint32_t>& frame, std::int64_t iterations, std::int64_t span,
                 std::int64_t finishes) {
  for (const std::int64_t word : {iterations, span, finishes})
    frame.push_back(static_cast<std::uint32_t>(word));
}

void add_input(std::vector<std::uint32_t>& frame, ir::Number value, ir::Type type) {
  const std::uint64_t bits = ir::to_bits(value, type);
  frame.push_back(static_cast<std::uint32_t>(bits));
  if (bits_of(type) == 64) frame.push_back(static_cast<std::uint32_t>(bits >> 32));
}

}  // namespace sporkle::kernel
