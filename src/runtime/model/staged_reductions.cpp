#include "runtime/model/staged_reductions.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/math.hpp"
#include "ops/builtin/column_sums.hpp"

namespace sporkle::model {
namespace {

builtin::Trips trips_along(const Task::Middle& run) {
  return run.length.is_constant() ? builtin::Trips::fixed : builtin::Trips::free;
}

/// One launch, which leaves so many partial results of each sum.
struct Stage {
  std::size_t number;  ///< Counts through all the runs.
  builtin::Middle shape;
  std::int64_t parts;
  builtin::Operand input;
  builtin::Operand output;
  bool is_last;
  /// These tell the stages that need different code.
  std::size_t run;
  std::size_t within_run;
};

/// What a kernel needs of its stages.
struct Staging {
  bool is_for_host;
  std::int64_t most_terms = 64;  ///< For a partial result, so that no thread's sum is long.
  std::int64_t floats = 1;       ///< In a partial result.
};

std::int64_t parts_for(std::int64_t length, double most_terms, double least_stages) {
  const auto terms = static_cast<double>(length);
  const double stages = std::max(std::ceil(std::log2(terms) / std::log2(most_terms)), least_stages);
  return ceil_div(length, static_cast<std::int64_t>(std::ceil(std::pow(terms, 1 / stages))));
}

// Gives `bind` each stage that takes the task's first input to its output.
template <class Bind>
void add_stages(const TaskContext& call, const Task& task, std::span<const Task::Middle> runs,
                const Staging& staging, const Bind& bind) {
  Stage stage{};
  stage.output = call.memory.storage_of(task.inputs.front());
  for (; stage.run < runs.size(); ++stage.run) {
    stage.shape = runs[stage.run].at(call.sizes);
    bool ends_run = false;
    for (stage.within_run = 0; !ends_run; ++stage.within_run, ++stage.number) {
      // A length that varies always takes two stages on a GPU, so that no new one needs a shader.
      const bool must_split =
          stage.within_run == 0 && !runs[stage.run].length.is_constant() && !staging.is_for_host;
      stage.parts =
          parts_for(stage.shape.length, as_double(staging.most_terms), must_split ? 2 : 1);
      ends_run = stage.parts == 1 && !must_split;
      stage.is_last = ends_run && stage.run + 1 == runs.size();
      stage.input = stage.output;
      if (stage.is_last) {
        stage.output = call.memory.storage_of(task.output());
      } else {
        stage.output = {plan::kScratch + (stage.number % 2)};
        const std::int64_t count =
            staging.floats * stage.shape.outer * stage.parts * stage.shape.inner;
        std::size_t& bytes = call.recipe.scratch_bytes.at(stage.number % 2);
        bytes = std::max(bytes, static_cast<std::size_t>(count) * sizeof(float));
      }
      call.recipe.run.push_back(bind(stage));
      stage.shape.length = stage.parts;
    }
  }
}

double divisor_of(const Task::Reducing& work, const Stage& stage, const TaskContext& call) {
  return stage.is_last ? as_double(call.sizes(work.reduce.divisor)) : 1;
}

TaskKernel staged_column_sums(const Task& task, DType input, DType output,
                              builtin::Library& library) {
  using Kernel = builtin::ColumnSumsKernel;
  std::map<std::pair<std::size_t, bool>, Kernel> kernels;
  return [&task, input, output, &library, kernels](const TaskContext& call) mutable {
    const auto& work = std::get<Task::Reducing>(task.work);
    const auto bind = [&](const Stage& stage) {
      // A call's bits must not depend on the sizes of the calls before it.
      constexpr std::int64_t kUsualTerms = 64;
      const std::int64_t terms =
          work.shape.length.is_constant() ? ceil_div(stage.shape.length, stage.parts) : kUsualTerms;
      return kernels
          .try_emplace({stage.number, stage.is_last}, stage.shape.inner, terms,
                       stage.number == 0 ? input : DType::float32,
                       stage.is_last ? output : DType::float32, library.device(), library.trials())
          .first->second.bind(stage.shape, stage.parts, divisor_of(work, stage, call), stage.input,
                              stage.output);
    };
    add_stages(call, task, {&work.shape, 1},
               {.is_for_host = false, .most_terms = Kernel::kMostTerms}, bind);
  };
}

}  // namespace

TaskKernel staged_reduction(const Task& task, DType input, DType output,
                            builtin::Library& library) {
  if (const auto& [reduce, shape] = std::get<Task::Reducing>(task.work);
      shape.inner.is_constant() &&
      builtin::ColumnSumsKernel::suits({reduce.combining, reduce.term}, shape.inner.hint(),
                                       library.device(), library.trials()))
    return staged_column_sums(task, input, output, library);
  std::map<std::pair<std::size_t, bool>, builtin::ReduceKernel> kernels;
  return [&task, input, output, &library, kernels](const TaskContext& call) mutable {
    const auto& work = std::get<Task::Reducing>(task.work);
    const Reduce& how = work.reduce;
    const builtin::Operand centres =
        call.memory.storage_of(task.inputs[task.inputs.size() > 1 ? 1 : 0]);
    const builtin::Operand corrections = call.memory.storage_of(task.inputs.back());
    add_stages(call, task, {&work.shape, 1}, {library.is_for_host()}, [&](const Stage& stage) {
      const bool is_first = stage.number == 0;
      const builtin::Reduction reduction{how.combining, is_first ? how.term : Reduce::Term::plain};
      return kernels
          .try_emplace({stage.number, stage.is_last}, library, reduction,
                       is_first ? input : DType::float32, stage.is_last ? output : DType::float32,
                       trips_along(work.shape))
          .first->second.bind(call.frame, stage.shape, stage.parts, divisor_of(work, stage, call),
                              stage.input, is_first ? centres : stage.input,
                              is_first ? corrections : stage.input, stage.output);
    });
  };
}

TaskKernel staged_moments(const Task& task, DType input, builtin::Library& library) {
  std::map<std::pair<std::size_t, std::size_t>, builtin::MomentsKernel> kernels;
  return [&task, input, &library, kernels](const TaskContext& call) mutable {
    const std::vector<Task::Middle>& runs = std::get<Task::Summarising>(task.work).runs;
    add_stages(call, task, runs,
               {.is_for_host = library.is_for_host(), .floats = builtin::MomentsKernel::kPlanes},
               [&](const Stage& stage) {
                 const bool is_later = stage.number > 0;
                 return kernels
                     .try_emplace({stage.run, stage.within_run}, library,
                                  is_later ? DType::float32 : input, is_later,
                                  trips_along(runs[stage.run]))
                     .first->second.bind(call.frame, stage.shape, stage.parts, stage.input,
                                         stage.output);
               });
  };
}

}  // namespace sporkle::model
