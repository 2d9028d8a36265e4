#include "runtime/model/task_kernels.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "ops/builtin/gather.hpp"
#include "ops/builtin/layer_norm.hpp"
#include "ops/builtin/map.hpp"
#include "ops/builtin/vector_chain.hpp"
#include "ops/builtin/vector_windows.hpp"
#include "runtime/model/staged_reductions.hpp"

namespace sporkle::model {
namespace {

using builtin::Trips;

// The largest power of two that matters to vectors, of those that divide it in every call.
std::int64_t grain_of(const Dim& size) {
  std::int64_t grain = builtin::VectorWalk::kLargestGrain;
  while (grain > 1 && !exact_quotient(size, grain)) grain /= 2;
  return grain;
}

class ChainKernel {
 public:
  ChainKernel(const Schedule& schedule, const Task& task, builtin::Library& library)
      : schedule_(schedule),
        task_(task),
        kernel_(library, form_of(schedule, task), grains_of(schedule, task)) {
    for (const View& view : task.inputs) {
      const std::optional<Constant>& values = schedule.storages[view.storage].constant;
      if (!values || !takes_by_value(schedule, task, view)) {
        inputs_.emplace_back(builtin::Strided{});
      } else if (builtin::Storage::of(values->dtype()).holds_reals()) {
        inputs_.emplace_back(static_cast<float>(values->at(0)));
      } else {
        inputs_.emplace_back(values->word(0));
      }
    }
  }

  void operator()(const TaskContext& call) {
    std::array<std::int64_t, (builtin::Chain::kMostArrays + 2) * builtin::kMaxRank> numbers{};
    std::span<std::int64_t> unused = numbers;
    const auto evaluated = [&](const Dims& dims) {
      const auto values = unused.first(dims.size());
      unused = unused.subspan(dims.size());
      std::ranges::transform(dims, values.begin(), [&](const Dim& dim) { return call.sizes(dim); });
      return values;
    };
    const auto strided = [&](const View& view) {
      return builtin::Strided{call.memory.storage_of(view),
                              call.sizes(schedule_.storages[view.storage].size),
                              call.sizes(view.offset), evaluated(view.strides)};
    };
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      if (auto* const array = std::get_if<builtin::Strided>(&inputs_[index]))
        *array = strided(task_.inputs[index]);
    }
    call.recipe.run.push_back(kernel_.bind(call.frame, evaluated(task_.output().shape), inputs_,
                                           strided(task_.output())));
  }

 private:
  static builtin::MapKernel::Grains grains_of(const Schedule& schedule, const Task& task) {
    const auto typical = [](const Dim& size) {
      return size.is_constant() ? size.hint() : 3 * grain_of(size);
    };
    const Dims& shape = task.output().shape;
    builtin::MapKernel::Grains grains{.extent = shape.empty() ? 1 : typical(shape.back()),
                                      .rank = std::max<std::size_t>(shape.size(), 1)};
    const auto add = [&](const View& view) {
      builtin::Walk::Path& path = grains.paths.emplace_back();
      path.first = typical(view.offset);
      std::ranges::transform(view.strides | std::views::reverse, path.strides.begin(), typical);
    };
    for (const View& view : task.inputs) {
      if (!takes_by_value(schedule, task, view)) add(view);
    }
    add(task.output());
    return grains;
  }

  static builtin::MapForm form_of(const Schedule& schedule, const Task& task) {
    using Kind = builtin::MapForm::Input::Kind;
    builtin::MapForm form{
        std::get<builtin::Chain>(task.work), {}, schedule.storages[task.output().storage].dtype};
    for (const View& view : task.inputs) {
      const DType dtype = schedule.storages[view.storage].dtype;
      const bool is_scalar = takes_by_value(schedule, task, view);
      form.inputs.push_back(
          {is_scalar ? Kind::scalar : Kind::array,
           is_scalar && is_float(dtype) && dtype != DType::float64 ? DType::float32 : dtype});
    }
    return form;
  }

  const Schedule& schedule_;
  const Task& task_;
  builtin::MapKernel kernel_;
  std::vector<builtin::MapInput> inputs_;
};

/// A kernel of the kernel language, on dense arrays.
class LaunchedKernel {
 public:
  LaunchedKernel(const Task& task, builtin::Library& library)
      : task_(task),
        work_(std::get<Launch>(task.work)),
        device_(library.device()),
        kernel_(library.kernel(builtin::listed_kernel(work_.kernel, library.is_for_host()))) {}

  void operator()(const TaskContext& call) const {
    builtin::require_loop_fits(device_, call.sizes(work_.trips));
    std::vector<builtin::Operand> arrays;
    for (const auto* const views : {&task_.inputs, &task_.outputs}) {
      for (const View& view : *views) arrays.push_back(call.memory.storage_of(view));
    }
    std::vector<double> scalars;
    for (const std::variant<Dim, double>& scalar : work_.scalars) {
      const Dim* const size = std::get_if<Dim>(&scalar);
      scalars.push_back(size != nullptr ? as_double(call.sizes(*size)) : std::get<double>(scalar));
    }
    if (work_.passes) scalars.emplace_back();
    for (std::int64_t pass = 0; pass < call.sizes(work_.passes.value_or(1)); ++pass) {
      if (work_.passes) scalars.back() = as_double(pass);
      call.recipe.run.push_back(kernel_.bind(call.frame, scalars, arrays));
    }
  }

 private:
  const Task& task_;
  const Launch& work_;
  const hal::Capabilities& device_;
  const builtin::Kernel& kernel_;
};

struct KernelMaker {
  TaskKernel operator()(const Launch& /*work*/) const { return LaunchedKernel(task, library); }
  TaskKernel operator()(const Task::Layer& /*work*/) const { return nullptr; }
  TaskKernel operator()(const builtin::Chain& /*work*/) const {
    return ChainKernel(schedule, task, library);
  }
  TaskKernel operator()(const Task::Reducing& /*work*/) const {
    return staged_reduction(task, dtype_of(task.inputs[0]), dtype_of(task.output()), library);
  }
  TaskKernel operator()(const Task::Summarising& /*work*/) const {
    return staged_moments(task, dtype_of(task.inputs[0]), library);
  }

  TaskKernel operator()(const Task::Pooling& work) const {
    const builtin::PoolKernel kernel(library, work.pool.kind, dtype_of(task.inputs[0]),
                                     dtype_of(task.output()), Trips::fixed);
    const bool may_have_vectors = work.pool.kind == Pool::Kind::largest &&
                                  work.channels.is_constant() &&
                                  work.pool.y.input.hint() * work.pool.x.input.hint() > 0;
    const auto vectors = vector_windows(may_have_vectors ? work.channels : 1,
                                        work.pool.y.kernel * work.pool.x.kernel);
    return [kernel, vectors, &work, &own = task](const TaskContext& call) {
      const builtin::Pooling pooling{work.pool.kind, work.pool.y.at(call.sizes),
                                     work.pool.x.at(call.sizes)};
      const std::int64_t images = call.sizes(work.images);
      const std::int64_t channels = call.sizes(work.channels);
      const builtin::Operand input = call.memory.storage_of(own.inputs[0]);
      const builtin::Operand output = call.memory.storage_of(own.output());
      call.recipe.run.push_back(
          vectors ? vectors->pool(pooling, images, channels, input, output, work.input, work.output)
                  : kernel.bind(call.frame, pooling, images, channels, input, output, work.input,
                                work.output));
    };
  }

  TaskKernel operator()(const Task::Resampling& work) const {
    const builtin::ResampleKernel kernel(library, dtype_of(task.inputs[0]), dtype_of(task.output()),
                                         Trips::fixed);
    const auto vectors = vector_windows(work.shape.length.hint() > 0 ? work.shape.inner : 1,
                                        task.inputs[1].shape[1].most());
    return [kernel, vectors, &work, &own = task](const TaskContext& call) {
      const builtin::ResampleKernel::Table table{.sources = call.memory.storage_of(own.inputs[1]),
                                                 .weights = call.memory.storage_of(own.inputs[2]),
                                                 .length = call.sizes(own.inputs[1].shape[0]),
                                                 .taps = call.sizes(own.inputs[1].shape[1]),
                                                 .fill = work.fill};
      const builtin::Middle shape = work.shape.at(call.sizes);
      const builtin::Operand input = call.memory.storage_of(own.inputs[0]);
      const builtin::Operand output = call.memory.storage_of(own.output());
      call.recipe.run.push_back(
          vectors ? vectors->resample(table, shape, input, output, work.output)
                  : kernel.bind(call.frame, table, shape, input, output, work.output));
    };
  }

  TaskKernel operator()(const Task::AlongRows& work) const {
    const DType input = dtype_of(task.inputs[0]);
    const DType output = dtype_of(task.output());
    const auto arrays = [&own = task](const TaskContext& call) {
      const auto given = [&](std::size_t index) {
        return call.memory.storage_of(own.inputs[std::min(index, own.inputs.size() - 1)]);
      };
      return std::array{given(0), given(1), given(2), call.memory.storage_of(own.output())};
    };
    const bool scales_columns =
        !work.function.has_scale || (work.period == work.length && work.repeat == 1);
    if (work.length.is_constant() && scales_columns) {
      if (const auto kernel =
              builtin::LayerNormKernel::of(work.function, work.length.hint(), input, output,
                                           library.device(), library.trials())) {
        return [kernel = *kernel, &work, arrays](const TaskContext& call) {
          call.recipe.run.push_back(kernel.bind(call.sizes(work.count), arrays(call)));
        };
      }
    }
    const builtin::RowsKernel kernel(library, work.function, input, output,
                                     work.length.is_constant() ? Trips::fixed : Trips::free);
    return [kernel, &work, arrays](const TaskContext& call) {
      const builtin::Rows rows{.count = call.sizes(work.count),
                               .length = call.sizes(work.length),
                               .period = call.sizes(work.period),
                               .repeat = call.sizes(work.repeat)};
      call.recipe.run.push_back(kernel.bind(call.frame, rows, arrays(call)));
    };
  }

  TaskKernel operator()(const Task::Gathering& work) const {
    const builtin::GatherKernel kernel(library, task.name, dtype_of(task.inputs[0]),
                                       dtype_of(task.inputs[1]));
    return [kernel, &work, &own = task](const TaskContext& call) {
      call.recipe.run.push_back(
          kernel.bind(call.frame, work.shape.at(call.sizes), call.sizes(work.indices),
                      call.memory.storage_of(own.inputs[0]), call.memory.storage_of(own.inputs[1]),
                      call.memory.storage_of(own.output())));
    };
  }

  [[nodiscard]] std::optional<builtin::VectorWindows> vector_windows(const Dim& inner,
                                                                     std::int64_t taps) const {
    return builtin::VectorWindows::of(library.device(), dtype_of(task.inputs[0]),
                                      dtype_of(task.output()), grain_of(inner), taps);
  }

  [[nodiscard]] DType dtype_of(const View& view) const {
    return schedule.storages[view.storage].dtype;
  }

  const Schedule& schedule;
  const Task& task;
  builtin::Library& library;
};

}  // namespace

TaskKernel prepare_task(const Schedule& schedule, const Task& task, builtin::Library& library) {
  return std::visit(KernelMaker{schedule, task, library}, task.work);
}

bool takes_by_value(const Schedule& schedule, const Task& task, const View& input) {
  const auto* const chain = std::get_if<builtin::Chain>(&task.work);
  const std::optional<Constant>& values = schedule.storages[input.storage].constant;
  return chain != nullptr && !chain->links.empty() && values && values->size() == 1;
}

}  // namespace sporkle::model
