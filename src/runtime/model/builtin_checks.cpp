#include "runtime/model/builtin_checks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "plan/plan.hpp"

namespace sporkle::model {
namespace {

Array output_of(const builtin::Trial& trial, hal::Runtime& runtime) {
  std::vector<hal::Lease> buffers;
  plan::Operands operands;
  const auto add = [&](const ArrayView& values, DType dtype) {
    buffers.push_back(runtime.allocate(byte_count(values.shape(), dtype), "a kernel's check"));
    runtime.write(*buffers.back(), values, dtype);
    operands.push_back(buffers.back().get());
  };
  for (const Array& input : trial.inputs) add(input, input.dtype());
  static constexpr float kPoison = std::numeric_limits<float>::quiet_NaN();
  const Shape& shape = trial.expected.shape();
  add(ArrayView(&kPoison, DType::float32, shape, Strides(shape.size())), trial.output);

  plan::Plan plan(runtime, {.run = {trial.step}});
  plan.submit(operands);
  Array output(shape, trial.output);
  runtime.read(*buffers.back(), output);
  return {output, DType::float64};
}

bool gives_what_is_expected(const builtin::Trial& trial, hal::Runtime& runtime) {
  const double tolerance = trial.output == DType::float16 ? 1e-3 : 1e-5;
  const Array output = output_of(trial, runtime);
  return std::ranges::equal(output.values<double>(), trial.expected.values<double>(),
                            [&](double got, double right) {
                              return std::abs(got - right) <= tolerance * (1 + std::abs(right));
                            });
}

// Why the kernel must be set aside, or empty if it is sound.
std::string fault_of(const builtin::Trials::Pending& kernel, const tuning::Workbench& bench) {
  hal::Runtime& runtime = bench.runtime;
  const std::string key = fmt::format("{}\n{}\n{}\n{}", SPORKLE_VERSION, bench.device_key(),
                                      runtime.info().features, hal::digest(kernel.source.text("")));
  if (bench.cache->load(hal::DiskCache::Section::checks, key)) return {};
  if (std::string refusal = bench.refusal_to_compile(kernel.source); !refusal.empty())
    return refusal;
  if (!gives_what_is_expected(kernel.make(), runtime)) return "it gave a wrong result on test data";
  bench.cache->store(hal::DiskCache::Section::checks, key, "passed");
  return {};
}

}  // namespace

void run_trials(builtin::Trials& trials, std::span<const plan::Step> others,
                const tuning::Workbench& bench) {
  const std::vector<builtin::Trials::Pending>& pending = trials.pending;
  if (pending.empty() || bench.runtime.capabilities().only_compiles) return;
  std::vector<std::string> faults(pending.size());
  ThreadPool threads(bench.threads->size());
  threads.run(std::ssize(pending) + std::ssize(others), [&](std::int64_t job, int /*thread*/) {
    if (const auto index = static_cast<std::size_t>(job); index < pending.size()) {
      faults[index] = fault_of(pending[index], bench);
    } else {
      // The plan will meet any refusal again, and report it.
      static_cast<void>(bench.refusal_to_compile(others[index - pending.size()].source));
    }
  });
  for (std::size_t index = 0; index < pending.size(); ++index) {
    const hal::Shader* const shader = pending[index].source.shader;
    if (!faults[index].empty() && trials.failed.insert(shader).second) {
      bench.warn(fmt::format("the kernel {} is set aside on {}: {}", shader->name,
                             bench.runtime.info().id, faults[index]));
    }
  }
  trials.pending.clear();
}

}  // namespace sporkle::model
