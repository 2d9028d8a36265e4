// Tunes many operations within one budget: a layer's devices, a suite's layers or a model's.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ops/attention/problem.hpp"
#include "ops/matmul/problem.hpp"
#include "runtime/operation/signature.hpp"
#include "sporkle/tune.hpp"

namespace sporkle::detail {

struct TuneJob {
  Device device;
  std::shared_ptr<const OperationSignature> signature;
};

/// For a convolution that is called `name`, if anything, in its network.
TuneJob tune_job_for(const Device& device, const conv::Problem& problem, const std::string& name,
                     const std::string& algorithm = {});

TuneJob tune_job_for(const Device& device, const matmul::Problem& problem, const std::string& name);
TuneJob tune_job_for(const Device& device, const attention::Problem& problem,
                     const std::string& name);

void require_budget(const TuneOptions& options);

/// Shares the budget among the jobs.
std::vector<TuneResult> tune_jobs(std::span<const TuneJob> jobs, const TuneOptions& options);

}  // namespace sporkle::detail
