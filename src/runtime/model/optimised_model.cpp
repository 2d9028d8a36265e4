#include "runtime/model/optimised_model.hpp"

#include <algorithm>
#include <ranges>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"
#include "graph/symbols.hpp"
#include "runtime/model/overflow.hpp"

namespace sporkle::model {
namespace {

// Null unless the sizes pass the schedule's guards.
std::shared_ptr<const SizedSegment> with_sizes(const Network& network,
                                               const std::shared_ptr<const Segment>& links,
                                               const std::shared_ptr<const Schedule>& schedule,
                                               std::size_t position, Shape symbols) {
  std::optional<SizeValues> sizes = schedule->symbols->evaluate(symbols);
  if (!sizes) return nullptr;
  Ports ports;
  for (const auto& [name, shape, dtype, slot] : schedule->inputs)
    ports.inputs.push_back({name, (*sizes)(shape), dtype, slot});
  for (const auto& [name, shape, dtype, slot] : schedule->outputs)
    ports.outputs.push_back({name, (*sizes)(shape), dtype, slot});
  return std::make_shared<const SizedSegment>(SizedSegment{
      {schedule, std::move(*sizes), position},
      links,
      std::move(symbols),
      std::move(ports),
      std::ranges::count(links->arguments, network.call_number(), &Segment::Argument::variable) >
          0});
}

// The dtype that a narrow integer travels as holds more than it does.
void require_within(const onnx::NarrowType& type, const std::string& name,
                    const std::optional<ArrayView>& values) {
  if (!values || is_float(type.dtype)) return;
  const Word count = Word{1} << type.bits;
  const Word least = type.dtype == DType::int8 ? -count / 2 : 0;
  const Array dense(*values);
  for (std::int64_t index = 0; index < dense.size(); ++index) {
    if (const Word word = load_word(dense.data(), dense.dtype(), index);
        word < least || word >= least + count)
      fail("the input '{}' is {}, which cannot hold {}", name, type.name, word);
  }
}

}  // namespace

OptimisedModel::OptimisedModel(std::shared_ptr<const onnx::Document> document,
                               std::vector<ModelPort> outputs, ModelOptions options)
    : document_(std::move(document)),
      options_(std::move(options)),
      network_(*document_, std::move(outputs)) {
  network_.require_supported();
  require_valid(options_);
  check_declared_shapes();
}

// Where sizes are free, exporters and editors leave stale ones on the outputs.
void OptimisedModel::check_declared_shapes() const try {
  if (!std::ranges::all_of(network_.inputs, is_fixed)) return;
  const std::shared_ptr<const SizedSegment> first = segment_at(0, question({}));
  if (!first->is_last()) return;
  for (const Port& found : first->ports.outputs) {
    const auto output = std::ranges::find(network_.outputs, found.name, &ModelPort::name);
    if (output != network_.outputs.end() && !suits(*output, found.shape)) {
      fail("the output '{}' is declared as {}, and is {}", found.name, format_declared(*output),
           format_shape(found.shape));
    }
  }
} catch (const ValuesMissing&) {
  return;  // Its shapes are known only in a call.
}

Variables OptimisedModel::question(const ModelShapes& inputs) const {
  GivenInputs given;
  for (const auto& input : inputs)
    std::visit([&](const auto& value) { given.emplace(input.first, value); }, input.second);
  return variables_of(network_, given, Purpose::question);
}

Variables OptimisedModel::call(const GivenInputs& inputs) const {
  Variables variables = variables_of(network_, inputs, Purpose::run, {}, calls_++);
  for (Register input = 0; !document_->narrow_types.empty() && input < network_.inputs.size();
       ++input) {
    const std::string& name = network_.inputs[input].name;
    const auto narrow = document_->narrow_types.find(name);
    if (narrow == document_->narrow_types.end() || !variables.contains(input)) continue;
    for (const auto& datum : variables.at(input).tensors)
      require_within(*narrow->second, name, StoredDatum::of(*datum).array());
  }
  return variables;
}

Lowered OptimisedModel::lowered(const Variables& variables) const {
  return lower(network_, 0, variables, runs_pass(options_, "fold-constants"),
               Varying::for_analysis);
}

// A batch of one lets more views be reshaped in place. Where that spares steps, it gets a schedule
// of its own, before the general one.
std::vector<OptimisedModel::Optimised> OptimisedModel::optimise_at(
    std::size_t position, const Variables& variables) const {
  const auto optimised = [&](Varying varying) {
    auto [graph, segment] =
        lower(network_, position, variables, runs_pass(options_, "fold-constants"), varying);
    return Optimised{std::make_shared<const Segment>(std::move(segment)),
                     std::make_shared<const Schedule>(optimise(std::move(graph), options_))};
  };
  const auto is_copy = [](const Task& task) {
    const auto* const chain = std::get_if<builtin::Chain>(&task.work);
    return chain != nullptr && chain->links.empty();
  };
  const auto may_be_single = [](const Schedule::Port& input) {
    return !input.shape.empty() && !input.shape[0].is_constant() && input.shape[0].hint() == 1;
  };
  const Optimised general = optimised(Varying::all);
  if (std::ranges::none_of(general.schedule->inputs, may_be_single) ||
      std::ranges::none_of(general.schedule->tasks, is_copy))
    return {general};
  const Optimised single = optimised(Varying::all_but_batches_of_one);
  if (single.links->next == general.links->next &&
      single.schedule->tasks.size() < general.schedule->tasks.size())
    return {single, general};
  return {general};
}

// The oldest schedule that suits is taken, so that a call keeps its results' bits.
std::shared_ptr<const SizedSegment> OptimisedModel::segment_at(std::size_t position,
                                                               const Variables& variables) const {
  constexpr std::size_t kMostSchedules = 16;
  std::unique_lock lock(mutex_);
  Entrance& entrance = entrances_[position];
  std::shared_ptr<const SizedSegment>& latest = entrance.latest;
  if (std::shared_ptr<const SizedSegment> likely = latest) {
    lock.unlock();  // Its values may have to be read back, which other calls need not wait for.
    if (likely->links->symbols_of(variables) == likely->symbols) return likely;
    lock.lock();
  }
  const auto takes = [&](const Optimised& each) {
    std::optional<Shape> symbols = each.links->symbols_of(variables);
    if (symbols)
      latest = with_sizes(network_, each.links, each.schedule, position, std::move(*symbols));
    return symbols && latest;
  };
  if (std::ranges::any_of(entrance.all, takes)) return latest;
  const std::vector<Optimised> made = optimise_at(position, variables);
  if (has_narrow_layers(*made.front().schedule)) has_narrowed_ = true;
  entrance.all.insert(entrance.all.end(), made.begin(), made.end());
  while (entrance.all.size() > kMostSchedules) entrance.all.pop_front();
  ensure(takes(made.front()), "a schedule suits the variables that it was made for");
  return latest;
}

// Layers that may differ are still one if their sizes are equal in this call.
void add_layers(const SizedSchedule& sized, std::vector<Layer>& layers) {
  const auto& [schedule, sizes, segment] = sized;
  for (const Task& task : schedule->tasks) {
    if (task.layer() == nullptr) continue;
    const LayerProblem problem = task.layer()->at(sizes);
    auto known = std::ranges::find(layers, problem, &Layer::problem);
    if (known == layers.end()) known = layers.insert(known, {problem, task.name, 0});
    ++known->count;
  }
}

std::unique_ptr<OptimisedModel> OptimisedModel::without_passes() const {
  ModelOptions plain{.skip_passes = optional_passes()};
  std::erase(plain.skip_passes, "reuse-memory");
  return std::make_unique<OptimisedModel>(document_, network_.outputs, plain);
}

std::unique_ptr<OptimisedModel> OptimisedModel::widened() const {
  ModelOptions wide = options_;
  wide.dtype = DType::float32;
  return std::make_unique<OptimisedModel>(document_, network_.outputs, wide);
}

std::unique_ptr<OptimisedModel> OptimisedModel::with_outputs(
    const std::vector<std::string>& names) const {
  const std::vector<ModelPort>& all = network_.outputs;
  std::vector<ModelPort> outputs;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(all, name, &ModelPort::name);
    if (found == all.end()) {
      fail("there is no output '{}'; the outputs are: {}", name,
           fmt::join(all | std::views::transform(&ModelPort::name), ", "));
    }
    outputs.push_back(*found);
  }
  if (outputs.empty()) fail("at least one output must be chosen");
  return std::make_unique<OptimisedModel>(document_, std::move(outputs), options_);
}

}  // namespace sporkle::model
