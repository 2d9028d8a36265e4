// Reductions in stages, whose partial results lie in scratch memory.
#pragma once

#include "runtime/model/task_kernels.hpp"

namespace sporkle::model {

/// For a Task::Reducing. The task and the library must outlive the result.
TaskKernel staged_reduction(const Task& task, DType input, DType output, builtin::Library& library);

/// For a Task::Summarising, on the same terms.
TaskKernel staged_moments(const Task& task, DType input, builtin::Library& library);

}  // namespace sporkle::model
