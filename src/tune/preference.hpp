// Puts what tuning has measured before what the cost model predicts.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "plan/operation.hpp"
#include "tune/results.hpp"

namespace sporkle::tuning {

using Candidates = std::vector<plan::Candidate>;
using Recall = std::function<std::optional<Result>(const Subject&)>;

struct Preference {
  Candidates candidates;  ///< The best comes first. None is known to be wrong.
  std::optional<Result> tuned;
  bool is_led_by_winner = false;
};

/// `algorithm` is the one that the ranking is restricted to, if any.
Preference prefer(Candidates ranking, const std::string& device_key,
                  const plan::Operation& operation, std::string_view algorithm,
                  const Recall& recall);

/// For a job with no result of its own, from that of another in its bucket.
Preference prefer_like(Candidates ranking, Result neighbour);

Candidates without(Candidates candidates, const std::set<std::string>& labels);

}  // namespace sporkle::tuning
