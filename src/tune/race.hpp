#pragma once

#include <span>
#include <vector>

#include "plan/operation.hpp"
#include "tune/trial.hpp"

namespace sporkle::tuning {

struct Finisher {
  plan::Candidate candidate;
  double seconds;
};

/// Compiles the candidates in parallel, then times them in turns, so that a drifting clock affects
/// all alike. Gives them fastest first, with no outputs checked, and without those that the device
/// could not build. The first candidate keeps its place unless another is clearly faster.
std::vector<Finisher> race(const Trial& trial, std::span<const plan::Candidate> candidates,
                           ThreadPool& threads);

}  // namespace sporkle::tuning
