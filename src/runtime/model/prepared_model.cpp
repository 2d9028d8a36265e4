#include "runtime/model/prepared_model.hpp"

#include <algorithm>
#include <deque>
#include <numeric>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "ops/builtin/map.hpp"
#include "ops/conv/operation.hpp"

namespace sporkle::model {
namespace {

// Makes room in `recipe` for some of the steps of another.
void reserve_scratch(plan::Recipe& recipe, const std::vector<plan::Step>& steps,
                     const plan::Recipe& origin) {
  for (const plan::Step& step : steps) {
    for (const plan::Slot slot : step.bindings) {
      if (slot < plan::kScratch) continue;
      std::size_t& bytes = recipe.scratch_bytes.at(slot - plan::kScratch);
      bytes = std::max(bytes, origin.scratch_bytes.at(slot - plan::kScratch));
    }
  }
}

struct LayerTasks {
  conv::Problem problem;
  std::vector<std::size_t> tasks;
};

std::vector<LayerTasks> layers_of(const Schedule& schedule) {
  std::vector<LayerTasks> layers;
  for (std::size_t task = 0; task < schedule.tasks.size(); ++task) {
    const conv::Problem* const problem = schedule.tasks[task].problem();
    if (problem == nullptr) continue;
    auto known = std::ranges::find(layers, *problem, &LayerTasks::problem);
    if (known == layers.end()) known = layers.insert(known, {*problem, {}});
    known->tasks.push_back(task);
  }
  return layers;
}

class Assembler {
 public:
  Assembler(const Schedule& schedule, tuning::Tuner& tuner, Weights& weights,
            builtin::Library& library)
      : schedule_(schedule),
        tuner_(tuner),
        runtime_(tuner.bench().runtime),
        weights_(weights),
        library_(library),
        threads_(tuner.bench().threads->size()),
        convolutions_(schedule.tasks.size()) {}

  plan::Recipe run(Report& report) {
    report = {{runtime_.info().id, {}}, {}};
    ModelExplanation& explanation = report.explanation;
    for (const std::size_t bytes : schedule_.buffer_bytes) {
      hold(runtime_.allocate(bytes, "a model's activations"));
      explanation.activation_bytes += recipe_.held.back()->size();
    }
    prepare_convolutions();
    for (std::size_t index = 0; const Task& task : schedule_.tasks) {
      const std::size_t before = recipe_.run.size();
      ModelExplanation::Step& step = explanation.steps.emplace_back(
          ModelExplanation::Step{task.name, task.describe(), task.shape, {"kernel", ""}});
      about(fmt::format("the node '{}'", task.name),
            [&] { add(task, convolutions_[index++], step); });
      report.launches.push_back(recipe_.run.size() - before);
      for (const plan::Step& launch : std::span(recipe_.run).subspan(before))
        step.seconds += launch.predicted_seconds;
    }
    explanation.live_bytes = schedule_.live_bytes;
    explanation.scratch_bytes =
        std::reduce(recipe_.scratch_bytes.begin(), recipe_.scratch_bytes.end());
    std::move(frame_).finish(recipe_);
    return std::move(recipe_);
  }

 private:
  struct Convolution {
    Choice choice;
    plan::Recipe recipe;
    Weights::Buffer packed{};  ///< Null if the weights are computed, or need no packing.
  };

  [[nodiscard]] const Storage& storage_of(const View& view) const {
    return schedule_.storages[view.storage];
  }

  Weights::Buffer upload(const Constant& values, DType dtype) {
    hal::Lease buffer = runtime_.allocate(byte_count(values.shape(), dtype), "a model's weights");
    runtime_.write(*buffer, values.view(), dtype);
    return buffer;
  }

  // Null unless the weights and the bias are constants. As they came, they are on the device only
  // meanwhile.
  Weights::Buffer pack(const Task& task, const conv::Problem& problem, const plan::Recipe& recipe) {
    const std::optional<Constant>& filters = storage_of(task.inputs[conv::kWeights]).constant;
    const std::optional<Constant>& bias = storage_of(task.inputs[conv::kBias]).constant;
    if (!filters || !bias || recipe.pack.empty()) return nullptr;
    const std::string key =
        fmt::format("{} and {} as {} {} in {} groups: {}", filters->digest(), bias->digest(),
                    to_string(problem.weight_dtype), task.inputs[conv::kWeights].shape,
                    problem.groups, recipe.packing);
    return weights_.find_or_make(key, [&] {
      const std::array plain{upload(*filters, problem.weight_dtype), upload(*bias, bias->dtype())};
      plan::Operands operands(conv::kOutput);
      operands[conv::kWeights] = plain[0].get();
      operands[conv::kBias] = plain[1].get();
      plan::Recipe packing{.pack = recipe.pack, .packed_bytes = recipe.packed_bytes};
      reserve_scratch(packing, recipe.pack, recipe);
      plan::Plan packer(runtime_, std::move(packing));
      packer.submit(operands, plan::Plan::Phases::pack);
      return packer.packed();
    });
  }

  void prepare(const LayerTasks& layer) {
    const conv::Operation operation(layer.problem);
    const tuning::Decision decision = tuner_.choose(operation, "");
    const plan::Recipe recipe = operation.recipe(decision.candidate, runtime_.capabilities());
    for (const std::size_t task : layer.tasks) {
      convolutions_[task] = {decision.candidate.describe(), recipe,
                             pack(schedule_.tasks[task], layer.problem, recipe)};
    }
  }

  void prepare_convolutions() {
    const std::vector<LayerTasks> layers = layers_of(schedule_);
    std::deque<conv::Operation> operations;
    std::vector<const plan::Operation*> all;
    all.reserve(layers.size());
    for (const LayerTasks& layer : layers) all.push_back(&operations.emplace_back(layer.problem));
    tuner_.prepare(all, threads_);
    threads_.run(std::ssize(layers), [&](std::int64_t index, int /*thread*/) {
      const LayerTasks& layer = layers[static_cast<std::size_t>(index)];
      about(fmt::format("the node '{}'", schedule_.tasks[layer.tasks.front()].name),
            [&] { prepare(layer); });
    });
  }

  plan::Slot hold(Weights::Buffer buffer) {
    recipe_.held.push_back(std::move(buffer));
    return plan::kHeld + recipe_.held.size() - 1;
  }

  /// `dtype` is what a constant is stored as, if not its own.
  plan::Slot slot_of(const View& view, std::optional<DType> dtype = {}) {
    const Storage& storage = storage_of(view);
    if (storage.port) return *storage.port;
    if (!storage.constant) return plan::kHeld + storage.buffer;
    const Constant& values = *storage.constant;
    const DType stored = dtype.value_or(storage.dtype);
    return hold(weights_.find_or_make(fmt::format("{} as {}", values.digest(), to_string(stored)),
                                      [&] { return upload(values, stored); }));
  }

  builtin::Operand operand_of(const View& view) { return {slot_of(view)}; }

  builtin::Strided strided_of(const View& view) {
    return {operand_of(view), storage_of(view).size, view.offset, view.strides};
  }

  void add_convolution(const Task& task, const conv::Problem& problem, Convolution& convolution) {
    plan::Recipe& own = convolution.recipe;
    if (!convolution.packed && !own.pack.empty()) {
      convolution.packed = runtime_.allocate(own.packed_bytes, "packing the weights");
      own.run.insert(own.run.begin(), own.pack.begin(), own.pack.end());
    }
    if (const auto& words = own.packed_words; !words.empty()) {
      convolution.packed = runtime_.allocate(own.packed_bytes, "a convolution's scalars");
      runtime_.write(*convolution.packed, {words, {std::ssize(words)}}, DType::uint32);
    }
    reserve_scratch(recipe_, own.run, own);
    const plan::Slot packed = hold(convolution.packed);
    const auto renumbered = [&](plan::Slot slot) {
      if (slot >= plan::kPacked) return slot == plan::kPacked ? packed : slot;
      if (slot == conv::kOutput) return slot_of(task.output);
      if (slot >= task.inputs.size()) return plan::kAbsent;
      return slot_of(task.inputs[slot],
                     slot == conv::kWeights ? std::optional(problem.weight_dtype) : std::nullopt);
    };
    for (plan::Step& step : own.run) {
      std::ranges::transform(step.bindings, step.bindings.begin(), renumbered);
      recipe_.run.push_back(std::move(step));
    }
  }

  plan::Step chain_step(const Task& task, const builtin::Chain& chain) {
    using Kind = builtin::MapForm::Input::Kind;
    builtin::MapForm form{chain, {}, storage_of(task.output).dtype};
    std::vector<builtin::MapInput> inputs;
    for (const View& view : task.inputs) {
      const std::optional<Constant>& values = storage_of(view).constant;
      if (values && values->size() == 1 && !chain.links.empty()) {
        form.inputs.push_back({Kind::scalar, DType::float32});
        inputs.emplace_back(static_cast<float>(values->at(0)));
      } else {
        form.inputs.push_back({Kind::array, storage_of(view).dtype});
        inputs.emplace_back(strided_of(view));
      }
    }
    return builtin::MapKernel(library_, form)
        .bind(frame_, task.output.shape, inputs, strided_of(task.output));
  }

  plan::Step builtin_step(const Task& task) {
    if (const auto* const chain = std::get_if<builtin::Chain>(&task.work))
      return chain_step(task, *chain);
    const DType from = storage_of(task.inputs[0]).dtype;
    const DType to = storage_of(task.output).dtype;
    const builtin::Operand input = operand_of(task.inputs[0]);
    const builtin::Operand output = operand_of(task.output);
    constexpr builtin::Trips kTrips = builtin::Trips::fixed;
    if (const auto* const work = std::get_if<Task::Pooling>(&task.work)) {
      return builtin::PoolKernel(library_, work->pooling.kind, from, to, kTrips)
          .bind(frame_, work->pooling, work->images, work->channels, input, output);
    }
    if (const auto* const work = std::get_if<Task::Reducing>(&task.work)) {
      const View& centres = task.inputs[task.inputs.size() > 1 ? 1 : 0];
      return builtin::ReduceKernel(library_, work->reduction, from, to, kTrips)
          .bind(frame_, work->shape, work->parts, work->reduction.divisor, input,
                operand_of(centres), operand_of(task.inputs.back()), output);
    }
    const auto& work = std::get<Task::Resampling>(task.work);
    const Shape& table = task.inputs[1].shape;
    return builtin::ResampleKernel(library_, from, to, kTrips)
        .bind(
            frame_,
            {operand_of(task.inputs[1]), operand_of(task.inputs[2]), table[0], table[1], work.fill},
            work.shape, input, output);
  }

  void add(const Task& task, Convolution& convolution, ModelExplanation::Step& step) {
    if (const conv::Problem* const problem = task.problem()) {
      step.choice = convolution.choice;
      step.flop_count = conv::Operation(*problem).flops();
      add_convolution(task, *problem, convolution);
    } else {
      recipe_.run.push_back(builtin_step(task));
    }
  }

  const Schedule& schedule_;
  tuning::Tuner& tuner_;
  hal::Runtime& runtime_;
  Weights& weights_;
  builtin::Library& library_;
  builtin::Frame frame_{plan::Sizes::constants};
  ThreadPool threads_;                     // Its own, since its tasks use the context's.
  std::vector<Convolution> convolutions_;  // By task.
  plan::Recipe recipe_;
};

}  // namespace

plan::Recipe PreparedModel::bind(const Signature& signature, plan::Sizes /*sizes*/,
                                 Report* report) {
  weights_.forget_dropped();
  const auto schedule = model_.schedule_for(signature);
  Report unread;
  return Assembler(*schedule, tuner_, weights_, library_).run(report != nullptr ? *report : unread);
}

}  // namespace sporkle::model
