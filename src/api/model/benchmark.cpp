// Timing a model, whole and step by step, with its outputs checked.
#include <cmath>
#include <limits>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/random.hpp"
#include "core/shape.hpp"
#include "core/stopwatch.hpp"
#include "runtime/model_executable.hpp"
#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"
#include "schedule/backends.hpp"
#include "tune/measure.hpp"

namespace sporkle {
namespace {

double tolerance_of(const model::Schedule& schedule, Precision precision) {
  // A value near a tie may round to either code, and then tips later ones.
  if (std::ranges::any_of(schedule.storages, [](const model::Storage& storage) {
        return storage.is_temporary() && is_code(storage.dtype);
      }))
    return 1e-1;
  const bool has_halves =
      std::ranges::count(schedule.storages, DType::float16, &model::Storage::dtype) > 0;
  if (has_halves) return 2e-2;
  return precision == Precision::fast ? 1e-3 : 1e-4;
}

void compare(const Array& output, const Array& reference, Check& check) {
  const Array given(output, DType::float64);
  const Array wanted(reference, DType::float64);
  double difference = 0;
  double size = std::numeric_limits<double>::min();
  for (std::size_t index = 0; const double right : wanted.values<double>()) {
    const double value = given.values<double>()[index++];
    check.non_finite_outputs += std::isfinite(value) ? 0 : 1;
    check.non_finite_mismatches += std::isfinite(value) != std::isfinite(right) ? 1 : 0;
    if (!std::isfinite(value) || !std::isfinite(right)) continue;
    difference += (value - right) * (value - right);
    size += right * right;
  }
  check.error = std::max(check.error, std::sqrt(difference / size));
}

// NaN, or else the integers or the truths that differ in their last bit.
Array unlike(const Array& values) {
  Array result(values.shape(), values.dtype());
  for (std::int64_t index = 0; index < result.size(); ++index) {
    model::store_word(result, index,
                      is_float(values.dtype())
                          ? model::word_of(std::numeric_limits<double>::quiet_NaN())
                          : model::load_word(values.data(), values.dtype(), index) ^ 1);
  }
  return result;
}

// With the cache, threads, features and warnings of the device's context.
Device host_beside(const Device& device) {
  const tuning::Workbench& bench = detail::Access::state(device).tuner.bench();
  const hal::Options options{
      .threads = bench.threads->size(), .disabled = bench.disabled, .cache = bench.cache};
  detail::ContextState context(schedule::all_backends(options), options, bench.warn);
  return context.open(context.registry().host());
}

// Integers may be indices, of which only zero is sure to be in range.
Array made_up(const model::Port& port, const Device& device) {
  static constexpr std::int64_t kZero = 0;
  if (!is_float(port.dtype))
    return Array(ArrayView(&kZero, port.dtype, port.shape, Strides(port.shape.size())));
  return random_normal(port.shape, port.dtype, port.slot, 1,
                       detail::Access::state(device).host_threads());
}

std::map<std::string, Array> references_from(const ModelInputs& expected,
                                             const model::Ports& ports) {
  std::map<std::string, Array> references;
  for (const model::Port& port : ports.outputs) {
    const auto found = expected.find(port.name);
    if (found == expected.end()) fail("the expected outputs lack '{}'", port.name);
    const ArrayView& values = found->second;
    if (values.shape() != port.shape) {
      fail("the output '{}' has the shape {}; the expected one has {}", port.name,
           format_shape(port.shape), format_shape(values.shape()));
    }
    references.emplace(port.name, model::converted(values, port.dtype));
  }
  return references;
}

// A model's operands on a device, and what its outputs should be.
class ModelTrial {
 public:
  ModelTrial(const model::OptimisedModel& model, const model::SizedSegment& whole,
             const model::Variables& variables, const Device& device, const ModelInputs& expected)
      : ports_(whole.ports), tolerance_(tolerance_of(*whole.schedule, model.options().precision)) {
    model::Variables complete = variables;
    for (const model::Segment::Argument& argument : whole.links->arguments) {
      if (argument.taken != model::Segment::Argument::Taken::as_input) continue;
      const model::Port& port = ports_.inputs[inputs_.size()];
      const std::optional<ArrayView>& given =
          model::StoredDatum::of(*argument.in(variables)).array();
      inputs_.push_back(given ? model::converted(*given, port.dtype) : made_up(port, device));
      complete[argument.variable].tensors[argument.element] = std::make_shared<model::StoredDatum>(
          argument.in(variables)->type, port.name, inputs_.back().view());
    }
    for (const auto* const ports : {&ports_.inputs, &ports_.outputs}) {
      for (const auto& port : *ports) {
        tensors_.resize(std::max(tensors_.size(), port.slot + 1));
        tensors_[port.slot] = {detail::uninitialised(device, port.shape, port.dtype)};
      }
    }
    upload();

    references_ =
        expected.empty()
            ? detail::ModelExecutable(host_beside(device), "", model.without_passes()).run(complete)
            : references_from(expected, ports_);
  }

  [[nodiscard]] plan::Operands operands() const { return detail::buffers_of(tensors_); }

  void upload() const {
    for (const auto& port : ports_.inputs) detail::store(tensor_of(port), inputs_.at(port.slot));
    for (const auto& port : ports_.inputs) tensor_of(port).wait();
  }

  void poison() const {
    for (const auto& port : ports_.outputs)
      detail::store(tensor_of(port), unlike(references_.at(port.name)));
  }

  [[nodiscard]] std::map<std::string, Array> download() const {
    std::map<std::string, Array> outputs;
    for (const auto& port : ports_.outputs)
      outputs.emplace(port.name, detail::download(tensor_of(port)));
    return outputs;
  }

  void add_to(Check& check) const {
    check.tolerance = tolerance_;
    for (const auto& [name, output] : download()) compare(output, references_.at(name), check);
  }

 private:
  [[nodiscard]] const Tensor& tensor_of(const model::Port& port) const {
    return engaged(tensors_.at(port.slot).tensor);
  }

  const model::Ports& ports_;
  double tolerance_;
  std::vector<Array> inputs_;  // By slot.
  std::map<std::string, Array> references_;
  std::vector<detail::Operand> tensors_;
};

// No step writes what it reads, so each can be repeated where it stands.
void time_steps(hal::Runtime& runtime, const plan::Plan& plan, const model::Report& report,
                const plan::Operands& operands, ModelExplanation& parts) {
  constexpr int kRounds = 3;
  const int repeats = tuning::has_own_clock(runtime.info().kind) ? 16 : 1;
  std::vector<std::unique_ptr<hal::Replay>> replays;
  for (std::size_t first = 0; const std::size_t count : report.launches) {
    hal::CommandList commands = runtime.command_list();
    for (int run = 0; run < repeats; ++run) plan.record_part(commands, operands, first, count);
    replays.push_back(runtime.record(commands, hal::Timing::on));
    first += count;
  }
  std::vector<std::vector<double>> samples(replays.size());
  for (int round = 0; round < kRounds; ++round) {
    for (const auto& replay : replays) replay->submit();
    for (std::size_t step = 0; step < replays.size(); ++step)
      samples[step].push_back(replays[step]->elapsed_seconds() / repeats);
  }
  for (std::size_t step = 0; step < replays.size(); ++step)
    parts.steps[step].seconds = tuning::quantile(samples[step], 0.5);
}

}  // namespace

ModelMeasurement Model::benchmark(const ModelShapes& inputs, const BenchOptions& options,
                                  const ModelInputs& expected) const {
  return state_->explaining([&] {
    tuning::require_sampling_time(options.seconds);
    detail::refuse_while_recording("a benchmark");
    const model::Variables variables = state_->model().question(inputs);
    const auto sized = state_->model().segment_at(0, variables);
    if (!sized->is_last())
      fail("a benchmark cannot take a model with a loop, or whose shapes depend on its data");
    const Device device = detail::Access::fixed(state_->device());
    detail::DeviceState& on = detail::Access::state(device);
    const ModelTrial trial(state_->model(), *sized, variables, device, expected);
    // Its own activations, since other threads' runs may come between its steps.
    model::PreparedModel prepared(on.tuner);
    model::Report report;
    ThreadPool compilers(on.host_threads().size());
    const plan::Plan plan(on.runtime, prepared.bind(*sized, plan::Sizes::constants, &report),
                          nullptr, &compilers);

    ModelMeasurement result{{{"model", fmt::format("{} steps", report.launches.size())}, {}},
                            report.explanation};
    Measurement& whole = result.whole;
    trial.poison();
    tuning::sample(on.runtime, plan, trial.operands(), options.seconds, whole);
    trial.add_to(whole.check);
    trial.poison();
    time_steps(on.runtime, plan, report, trial.operands(), result.parts);
    trial.add_to(whole.check);

    whole.upload_seconds = tuning::median_wall_seconds([&] { trial.upload(); });
    whole.download_seconds =
        tuning::median_wall_seconds([&] { static_cast<void>(trial.download()); });
    for (const ModelExplanation::Step& step : result.parts.steps)
      whole.flop_count += step.flop_count;
    for (const model::Storage& storage : sized->schedule->storages)
      whole.byte_count +=
          storage.is_temporary() ? 0 : static_cast<double>(storage.bytes(sized->sizes));
    return result;
  });
}

}  // namespace sporkle
