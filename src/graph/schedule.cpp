#include "graph/schedule.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

namespace sporkle::model {
namespace {

std::string spell_window(std::string_view what, const auto& y, const auto& x) {
  std::string text = fmt::format("{} {}x{}", what, y.kernel, x.kernel);
  if (y.stride * x.stride > 1) text += fmt::format(" stride {}", std::max(y.stride, x.stride));
  return text;
}

struct Describer {
  std::string operator()(const conv::Problem& problem) const {
    std::string text = spell_window("conv", problem.y, problem.x);
    if (problem.groups > 1) text += fmt::format(" in {} groups", problem.groups);
    if (problem.has_residual) text += ", add";
    if (problem.activation.kind != Activation::Kind::none)
      text += ", " + to_string(problem.activation);
    return text;
  }
  std::string operator()(const builtin::Chain& chain) const {
    const auto functions = chain.links | std::views::transform(&builtin::Chain::Link::function);
    return chain.links.empty() ? "copy" : fmt::format("{}", fmt::join(functions, ", "));
  }
  std::string operator()(const Task::Pooling& task) const {
    const auto& [kind, y, x] = task.pooling;
    return spell_window(kind == builtin::Pooling::Kind::largest ? "max pool" : "average pool", y,
                        x);
  }
  std::string operator()(const Task::Reducing& task) const {
    constexpr std::string_view kNames[] = {"sum", "product", "max", "min"};
    return fmt::format("{} of {}", kNames[static_cast<std::size_t>(task.reduction.combining)],
                       ceil_div(task.shape.length, task.parts));
  }
  std::string operator()(const Task::Resampling& /*task*/) const { return "resample"; }
};

}  // namespace

std::string Task::describe() const {
  return std::visit(Describer(), work);
}

}  // namespace sporkle::model
