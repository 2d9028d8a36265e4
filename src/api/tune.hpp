#pragma once

#include <span>
#include <string>
#include <vector>

#include "ops/conv/problem.hpp"
#include "sporkle/tune.hpp"

namespace sporkle::detail {

struct TuneJob {
  Device device;
  conv::Problem problem;
  std::string algorithm;
  std::string name{};  ///< Begins its errors.
};

void require_budget(const TuneOptions& options);

/// Shares the budget among the jobs.
std::vector<TuneResult> tune_jobs(std::span<const TuneJob> jobs, const TuneOptions& options);

}  // namespace sporkle::detail
