#include "api/kernel/state.hpp"

#include "api/operands.hpp"
#include "core/text.hpp"
#include "tune/results.hpp"

namespace sporkle::detail {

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

KernelPlan KernelState::make_plan(const ir::Program& program, const KernelPlan::Key& key,
                                  hal::Runtime& runtime) const {
  const auto plan = std::make_shared<plan::Plan>(
      runtime, key.segment.recipe(program, *key.code, runtime.capabilities(), key.clearings));
  if (!kernel::may_fault(program, key.code->variant())) return {plan, nullptr};
  const auto raise = [file = shared_file, &program,
                      is_awaited = key.is_awaited](std::span<const std::uint32_t> words) {
    const auto require = [&] { kernel::require_no_fault(program, words); };
    if (is_awaited) {
      require();
    } else {
      about(file->info().name, [&] { file->source().explaining(require); });
    }
  };
  return {plan, std::make_shared<hal::FaultRecord>(plan->packed(), ir::frame::kFaultWords, raise)};
}

compiler::Variant variant_for(const KernelBinding& binding, const hal::Capabilities& capabilities,
                              int threads) {
  compiler::Variant variant = binding.variant;
  variant.is_interruptible = capabilities.code == hal::Code::native;
  variant.threads = threads;
  variant.is_software = capabilities.is_software();
  return variant;
}

}  // namespace sporkle::detail
