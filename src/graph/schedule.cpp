#include "graph/schedule.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "ops/attention/operation.hpp"
#include "ops/builtin/chain_function.hpp"
#include "ops/conv/operation.hpp"
#include "ops/matmul/operation.hpp"

namespace sporkle::model {
namespace {

std::string spell_window(std::string_view what, const auto& y, const auto& x) {
  std::string text = fmt::format("{} {}x{}", what, y.kernel, x.kernel);
  if (y.stride * x.stride > 1) text += fmt::format(" stride {}", std::max(y.stride, x.stride));
  return text;
}

struct Describer {
  std::string operator()(const Task::Layer& layer) const {
    return std::visit(*this, layer.problem);
  }
  std::string operator()(const Task::Multiplying& /*task*/) const { return "matmul"; }
  std::string operator()(const Task::Attending& task) const {
    return fmt::format("attention over {}", sizes(task.extents[4]));
  }
  std::string operator()(const Task::Convolving& task) const {
    const conv::Problem& problem = task.form;
    std::string text = spell_window("conv", problem.y, problem.x);
    if (problem.integers) text += " of codes";
    if (problem.groups > 1) text += fmt::format(" in {} groups", problem.groups);
    if (problem.shuffle.phases() > 1) text += ", shuffle";
    if (problem.has_residual) text += ", add";
    if (problem.activation.kind != Activation::Kind::none)
      text += ", " + to_string(problem.activation);
    if (problem.tail.function) text += ", " + (*this)(problem.tail.function->chain());
    return text;
  }
  std::string operator()(const builtin::Chain& chain) const {
    const auto functions = chain.links | std::views::transform(&builtin::Chain::Link::function);
    return chain.links.empty() ? "copy" : fmt::format("{}", fmt::join(functions, ", "));
  }
  std::string operator()(const Task::Pooling& task) const {
    const auto& [kind, y, x] = task.pool;
    return spell_window(kind == builtin::Pooling::Kind::largest ? "max pool" : "average pool", y,
                        x);
  }
  std::string operator()(const Task::Reducing& task) const {
    constexpr std::string_view kNames[] = {"sum", "product", "max", "min"};
    return fmt::format("{} of {}", kNames[static_cast<std::size_t>(task.reduce.combining)],
                       sizes(task.shape.length));
  }
  std::string operator()(const Task::Summarising& task) const {
    Dim terms = 1;
    for (const Task::Middle& run : task.runs) terms = terms * run.length;
    return fmt::format("moments of {}", sizes(terms));
  }
  std::string operator()(const Task::AlongRows& task) const {
    constexpr std::string_view kNames[] = {"softmax", "log softmax", "norm", "rms norm"};
    return fmt::format("{} of {}", kNames[static_cast<std::size_t>(task.function.kind)],
                       sizes(task.length));
  }
  std::string operator()(const Task::Resampling& /*task*/) const { return "resample"; }
  std::string operator()(const Task::Gathering& /*task*/) const { return "gather"; }
  std::string operator()(const Launch& launch) const { return std::string(launch.kernel); }

  const SizeValues& sizes;
};

LayerProblem problem_at(const Task::Convolving& task, const SizeValues& sizes) {
  conv::Problem problem = task.form;
  problem.batch = sizes(task.batch);
  const auto resize = [&](conv::Axis& axis, const Window& window) {
    axis.input = sizes(window.input);
    axis.output = sizes(window.output);
    axis.pad = sizes(window.pad_before);
  };
  resize(problem.y, task.y);
  resize(problem.x, task.x);
  return problem;
}

LayerProblem problem_at(const Task::Multiplying& task, const SizeValues& sizes) {
  matmul::Problem problem = task.form;
  problem.batch = {sizes(task.extents[0]), sizes(task.extents[1])};
  problem.m = sizes(task.extents[2]);
  problem.n = sizes(task.extents[3]);
  problem.k = sizes(task.extents[4]);
  const auto resize = [&](matmul::Strides& own, const Dims& strides) {
    own.batch = {sizes(strides[0]), sizes(strides[1])};
    own.leading = sizes(strides[2]);
  };
  resize(problem.a, task.a);
  resize(problem.b, task.b);
  return problem;
}

LayerProblem problem_at(const Task::Attending& task, const SizeValues& sizes) {
  attention::Problem problem = task.form;
  problem.batch = {sizes(task.extents[0]), sizes(task.extents[1]), sizes(task.extents[2])};
  problem.queries = sizes(task.extents[3]);
  problem.keys = sizes(task.extents[4]);
  problem.depth = sizes(task.extents[5]);
  problem.value_depth = sizes(task.extents[6]);
  for (std::size_t slot = 0; slot < task.strides.size(); ++slot) {
    const Dims& own = task.strides.at(slot);
    if (own.empty()) continue;
    problem.strides.at(slot) = {.offset = sizes(own[0]),
                                .batch = {sizes(own[1]), sizes(own[2]), sizes(own[3])},
                                .row = sizes(own[4]),
                                .column = sizes(own[5])};
  }
  problem.align();
  return problem;
}

}  // namespace

std::unique_ptr<plan::Operation> operation_of(const LayerProblem& problem) {
  if (const auto* const convolution = std::get_if<conv::Problem>(&problem))
    return std::make_unique<conv::Operation>(*convolution);
  if (const auto* const heads = std::get_if<attention::Problem>(&problem))
    return std::make_unique<attention::Operation>(*heads);
  return std::make_unique<matmul::Operation>(std::get<matmul::Problem>(problem));
}

LayerProblem Task::Layer::at(const SizeValues& sizes) const {
  return std::visit([&](const auto& task) { return problem_at(task, sizes); }, problem);
}

std::string Task::describe(const SizeValues& sizes) const {
  return std::visit(Describer{sizes}, work);
}

std::vector<Lifetime> lifetimes_of(const Schedule& schedule) {
  std::map<std::size_t, Lifetime> by_storage;
  for (std::size_t now = 0; now < schedule.tasks.size(); ++now) {
    const auto touch = [&](const View& view) {
      if (!schedule.storages[view.storage].is_temporary()) return;
      by_storage.try_emplace(view.storage, Lifetime{view.storage, now, now}).first->second.last =
          now;
    };
    std::ranges::for_each(schedule.tasks[now].inputs, touch);
    std::ranges::for_each(schedule.tasks[now].outputs, touch);
  }
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(by_storage.size());
  for (const auto& [storage, lifetime] : by_storage) lifetimes.push_back(lifetime);
  return lifetimes;
}

std::size_t Schedule::live_bytes(const SizeValues& sizes) const {
  std::vector<std::size_t> born(tasks.size());
  std::vector<std::size_t> freed(tasks.size());
  for (const auto& [storage, first, last] : lifetimes_of(*this)) {
    born[first] += storages[storage].bytes(sizes);
    freed[last] += storages[storage].bytes(sizes);
  }
  std::size_t most = 0;
  for (std::size_t now = 0, live = 0; now < born.size(); live -= freed[now++])
    most = std::max(most, live += born[now]);
  return most;
}

}  // namespace sporkle::model
