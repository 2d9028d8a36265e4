// A kernel's integers may be subscripts, so it is tuned on the caller's data and not on random.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/elements.hpp"
#include "core/stopwatch.hpp"
#include "runtime/kernel/executable.hpp"
#include "runtime/kernel/prepared.hpp"
#include "runtime/tensors.hpp"
#include "tune/results.hpp"

namespace sporkle::detail {
namespace {

// The order of a reduction changes its rounding, and so what is computed from it.
bool agrees(const Array& result, const Array& expected) {
  const Array got(result, DType::float64);
  const Array wanted(expected, DType::float64);
  double error = 0;
  double size = 0;
  for (const double* value = got.values<double>().data();
       const double target : wanted.values<double>()) {
    const double other = *value++;
    if (std::isfinite(target) != std::isfinite(other)) return false;
    if (!std::isfinite(target)) continue;
    error += (other - target) * (other - target);
    size += target * target;
  }
  return std::sqrt(error) <= (is_float(result.dtype()) ? 1e-3 : 0) * std::sqrt(size);
}

// The arguments as tensors of its own, which are put back before each run.
class Rehearsal {
 public:
  Rehearsal(KernelExecutable& executable, KernelBinding binding, Device device)
      : executable_(executable), binding_(std::move(binding)), device_(std::move(device)) {
    // A first run gives the outputs that were left out their shapes.
    for (KernelOperand& operand : binding_.operands) {
      if (operand.tensor)
        adopt(operand, download(*operand.tensor));
      else if (operand.host)
        adopt(operand, Array(*operand.host));
    }
    const KernelResults first =
        executable_.run(binding_, device_, runtime_of(device_).capabilities().usual_threads());
    for (KernelOperand& operand : binding_.operands) {
      if (!operand.tensor) {
        const std::string& name = operand.argument->name;
        Array zeros(first.tensors.contains(name) ? first.tensors.at(name).shape()
                                                 : first.arrays.at(name).shape(),
                    operand.dtype);
        std::ranges::fill_n(static_cast<std::byte*>(zeros.data()),
                            zeros.size() * static_cast<std::int64_t>(size_of(operand.dtype)),
                            std::byte());
        adopt(operand, std::move(zeros));
      }
    }
  }

  double seconds(int threads) {
    for (const Output& output : outputs_) store(output.tensor, output.before);
    device_.synchronize();
    const Stopwatch clock;
    executable_.run(binding_, device_, threads);
    device_.synchronize();
    return clock.seconds();
  }

  std::vector<Array> outputs(int threads) {
    seconds(threads);
    std::vector<Array> values;
    values.reserve(outputs_.size());
    for (const Output& output : outputs_) values.push_back(download(output.tensor));
    return values;
  }

 private:
  struct Output {
    Tensor tensor;
    Array before;
  };

  void adopt(KernelOperand& operand, Array values) {
    const Tensor tensor = upload(device_, values, operand.dtype);
    operand.tensor = tensor;
    operand.host.reset();
    operand.is_in_place = operand.is_written();
    if (operand.is_written()) outputs_.push_back({tensor, std::move(values)});
  }

  KernelExecutable& executable_;
  KernelBinding binding_;
  Device device_;
  std::vector<Output> outputs_;
};

// Those that can run it, and agree with the first, which is the default.
std::map<int, double> contenders_of(Rehearsal& rehearsal, int usual,
                                    const std::function<bool(int)>& may_try) {
  const std::vector<Array> expected = rehearsal.outputs(usual);
  std::map<int, double> seconds{{usual, std::numeric_limits<double>::infinity()}};
  for (const int threads : {128, 512, 64, 1024}) {
    if (threads != usual && may_try(threads) &&
        std::ranges::equal(rehearsal.outputs(threads), expected, agrees))
      seconds[threads] = seconds[usual];
  }
  return seconds;
}

}  // namespace

TuneResult KernelExecutable::tune(const KernelBinding& binding, const TuneOptions& options) {
  const Device device = beside(binding.first_tensor());
  const tuning::Workbench& bench = Access::state(device).tuner.bench();
  const hal::Capabilities& capabilities = bench.runtime.capabilities();
  if (binding.program.local_size || capabilities.is_host)
    return {.choice = choice_of(kernel::threads_on(capabilities, binding.program)),
            .complete = true};
  const tuning::Subject subject{bench.device_key(), binding.tuning_key(file())};
  const auto known = tuning::load_result(*bench.cache, subject);
  if (known && known->release == SPORKLE_VERSION)
    return {.choice = known->winner, .seconds = known->seconds, .complete = true};

  // Everything is compiled first, and then timed in turns, so that all meet the same clock.
  constexpr double kTimingSeconds = 0.6;
  const Stopwatch clock;
  bool is_complete = true;
  const auto goes_on = [&] {
    return is_complete = is_complete && clock.seconds() < options.seconds &&
                         (!options.progress || options.progress(clock.seconds() / options.seconds));
  };
  Rehearsal rehearsal(*this, binding, device);
  std::map<int, double> times =
      contenders_of(rehearsal, capabilities.usual_threads(), [&](int threads) {
        return goes_on() && threads <= capabilities.max_threads &&
               std::ranges::all_of(binding.program.launches,
                                   [&](const compiler::ir::Launch& launch) {
                                     return compiler::needs_of(launch, threads).shared_bytes <=
                                            capabilities.shared_memory_bytes;
                                   });
      });
  const Stopwatch timing;
  for (int round = 0; round == 0 || ((round < 3 || timing.seconds() < kTimingSeconds) && goes_on());
       ++round) {
    for (auto& [threads, least] : times) least = std::min(least, rehearsal.seconds(threads));
  }

  const auto [threads, seconds] =
      *std::ranges::min_element(times, {}, [](const auto& entry) { return entry.second; });
  const tuning::Result result{
      choice_of(threads), seconds, {}, {}, is_complete ? SPORKLE_VERSION : ""};
  const bool is_saved = tuning::store_result(*bench.cache, subject, result);
  const std::shared_ptr<PreparedKernel> prepared = PreparedKernel::in(plans(device));
  const std::scoped_lock lock(prepared->mutex);
  prepared->set_threads(subject.job, threads);
  return {result.winner, seconds, static_cast<int>(times.size()), is_complete, is_saved};
}

}  // namespace sporkle::detail
