#include "runtime/kernel/prepared.hpp"

#include "core/error.hpp"
#include "core/text.hpp"
#include "tune/results.hpp"

namespace sporkle::detail {
namespace {

constexpr std::string_view kLocalSize = "local_size=";

}  // namespace

bool SegmentKey::equals(const PlanKey& other) const {
  const auto& alike = static_cast<const SegmentKey&>(other);
  return &code == &alike.code && ending == alike.ending && segment == alike.segment &&
         clearings == alike.clearings;
}

Prepared::Binding PreparedKernel::bind(const PlanKey& key, plan::Sizes /*sizes*/) {
  const auto& launches = static_cast<const SegmentKey&>(key);
  const ir::Program& program = launches.program;
  Binding binding{.recipe = launches.segment.recipe(
                      program, launches.code, bench_.runtime.capabilities(), launches.clearings),
                  .has_two_kinds = false};
  for (plan::Step& step : binding.recipe.run) step.is_guess = true;
  if (launches.ending == SegmentKey::Ending::read_back ||
      !kernel::may_fault(program, launches.code.variant()))
    return binding;

  // A fault may be reported after the kernel has gone, where nothing else would name it.
  binding.recipe.fault_words = ir::frame::kFaultWords;
  binding.recipe.raise_fault = [file = file_, &program,
                                ending = launches.ending](std::span<const std::uint32_t> words) {
    const auto require = [&] { kernel::require_no_fault(program, words); };
    if (ending == SegmentKey::Ending::awaited) {
      require();
    } else {
      about(file->info().name, [&] { file->source().explaining(require); });
    }
  };
  return binding;
}

int PreparedKernel::threads_for(const KernelBinding& binding) {
  const hal::Capabilities& capabilities = bench_.runtime.capabilities();
  if (binding.program.local_size || capabilities.is_host)
    return kernel::threads_on(capabilities, binding.program);
  const std::string job = binding.tuning_key(*file_);
  return local_sizes_.find_or_make(job, [&] {
    const auto result = tuning::load_result(*bench_.cache, {bench_.device_key(), job});
    const std::string chosen = result ? result->winner.configuration : "";
    const int threads = chosen.starts_with(kLocalSize)
                            ? parse_number<int>(chosen.substr(kLocalSize.size())).value_or(0)
                            : 0;
    return threads >= 1 && threads <= capabilities.max_threads ? threads
                                                               : capabilities.usual_threads();
  });
}

void PreparedKernel::set_threads(const std::string& tuning_key, int threads) {
  local_sizes_.erase(tuning_key);
  local_sizes_.insert(tuning_key, threads);
}

const kernel::Code& PreparedKernel::code_for(const ir::Program& program,
                                             const compiler::Variant& variant) {
  for (const auto& [source, code] : codes_) {
    if (source == &program && code->variant() == variant) return *code;
  }
  return *codes_
              .emplace_back(&program,
                            std::make_unique<const kernel::Code>(
                                program, variant, bench_.runtime.capabilities(), *bench_.cache))
              .second;
}

compiler::Variant variant_for(const KernelBinding& binding, const hal::Capabilities& capabilities,
                              int threads) {
  compiler::Variant variant = binding.variant;
  variant.is_interruptible = capabilities.code == hal::Code::native;
  if (capabilities.code != hal::Code::native)
    variant.most_shared_bytes = capabilities.shared_memory_bytes;
  variant.threads = threads;
  variant.is_software = capabilities.is_software();
  return variant;
}

Choice choice_of(int threads) {
  return {"kernel", fmt::format("{}{}", kLocalSize, threads)};
}

}  // namespace sporkle::detail
