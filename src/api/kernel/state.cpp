#include "api/kernel/state.hpp"

#include <algorithm>
#include <array>

#include "api/operands.hpp"
#include "core/text.hpp"
#include "tune/results.hpp"

namespace sporkle::detail {

std::function<void()> loop_watch(const ir::Program& program, const compiler::Variant& variant,
                                 hal::Runtime& runtime, std::shared_ptr<plan::Plan> plan) {
  const auto watches = [&](const ir::Launch& launch) { return watches_loops(launch, variant); };
  if (std::ranges::none_of(program.launches, watches)) return {};
  return [&runtime, plan = std::move(plan)] {
    std::array<std::uint32_t, ir::frame::kLoopsWereCut + 1> state{};
    runtime.read(*plan->packed(), state.data(), sizeof(state));
    if (state.back() != 0) fail("{}", kernel::kLoopsWereCutMessage);
  };
}

int KernelSite::threads_for(const KernelFile& file, const KernelBinding& binding) {
  const tuning::Workbench& bench = Access::state(device).tuner.bench();
  const hal::Capabilities& capabilities = bench.runtime.capabilities();
  if (binding.program.local_size || capabilities.is_host)
    return kernel::threads_of(binding.program);
  const std::string job = binding.job(file);
  return local_sizes.find_or_make(job, [&] {
    const auto result = tuning::load_result(*bench.cache, {bench.device_key(), job});
    const std::string chosen = result ? result->winner.configuration : "";
    const int threads = chosen.starts_with(kLocalSize)
                            ? parse_number<int>(chosen.substr(kLocalSize.size())).value_or(0)
                            : 0;
    return threads >= 1 && threads <= capabilities.max_threads ? threads : kernel::kDefaultThreads;
  });
}

std::shared_ptr<const kernel::Code> KernelSite::code_for(const ir::Program& program,
                                                         const compiler::Variant& variant) {
  return codes.find_or_make({&program, variant}, [&] {
    const tuning::Workbench& bench = Access::state(device).tuner.bench();
    return std::make_shared<const kernel::Code>(program, variant, bench.runtime.capabilities(),
                                                *bench.cache);
  });
}

KernelSite& KernelState::site(const Device& on) {
  const DeviceState& state = Access::state(on);
  const std::scoped_lock lock(mutex_);
  return sites_.try_emplace(&state, on).first->second;
}

Device KernelState::beside(const Tensor& tensor) const {
  return Access::automatic(device) != nullptr ? tensor.device() : device;
}

compiler::Variant KernelState::variant_for(const KernelBinding& binding,
                                           const hal::Capabilities& capabilities,
                                           int threads) const {
  compiler::Variant variant = binding.variant;
  variant.is_checked = is_checked;
  variant.threads = threads;
  variant.is_software = capabilities.is_software();
  return variant;
}

}  // namespace sporkle::detail
