// The built-in kernels of the tasks that are not layers.
#pragma once

#include <functional>

#include "graph/schedule.hpp"
#include "ops/builtin/library.hpp"
#include "runtime/model/memory_map.hpp"

namespace sporkle::model {

/// What the tasks of one call are bound with.
struct TaskContext {
  const SizeValues& sizes;
  const MemoryMap& memory;
  builtin::Frame& frame;
  plan::Recipe& recipe;
};

/// Appends a task's steps to the recipe. It is not thread-safe.
using TaskKernel = std::function<void(const TaskContext&)>;

/// The schedule and the library must outlive the result, which is empty for a layer.
TaskKernel prepare_task(const Schedule& schedule, const Task& task, builtin::Library& library);

/// Whether the kernel takes that input of the task as a number, and so needs no buffer for it.
bool takes_by_value(const Schedule& schedule, const Task& task, const View& input);

}  // namespace sporkle::model
