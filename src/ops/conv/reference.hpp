// The one float64 convolution that every kernel is compared with. It shares no code with them.
#pragma once

#include "core/thread_pool.hpp"
#include "ops/conv/problem.hpp"
#include "plan/operation.hpp"
#include "sporkle/report.hpp"

namespace sporkle::conv {

/// The accuracy contract's limit on the error; see docs/accuracy.md.
double tolerance(const Problem& problem);

/// `values` are in the problem's dtypes, and may have any strides.
Check check_against_reference(const Problem& problem, plan::Values values, ThreadPool& threads);

}  // namespace sporkle::conv
