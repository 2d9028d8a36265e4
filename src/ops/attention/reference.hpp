// The float64 attention that every kernel is compared with. It shares no code with them.
#pragma once

#include "ops/attention/problem.hpp"
#include "plan/operation.hpp"

namespace sporkle::attention {

/// Each of `values` is one axis, from the start of its binding.
Check check_against_reference(const Problem& problem, plan::Values values, ThreadPool& threads);

}  // namespace sporkle::attention
