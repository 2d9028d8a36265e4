#include "tune/preference.hpp"

#include <algorithm>
#include <utility>

namespace sporkle::tuning {
namespace {

Preference led_by_winner(Candidates ranking, Result tuned, decltype(&find) find_winner) {
  ranking = without(std::move(ranking), tuned.wrong);
  const plan::Candidate* const winner = find_winner(ranking, tuned.winner);
  if (winner != nullptr) {
    const auto place = ranking.begin() + (winner - ranking.data());
    std::rotate(ranking.begin(), place, place + 1);
  }
  return {std::move(ranking), std::move(tuned), winner != nullptr};
}

}  // namespace

Candidates without(Candidates candidates, const std::set<std::string>& labels) {
  if (labels.empty()) return candidates;
  std::erase_if(candidates,
                [&](const auto& each) { return labels.contains(label(each.describe())); });
  return candidates;
}

Preference prefer(Candidates ranking, const std::string& device_key,
                  const plan::Operation& operation, std::string_view algorithm,
                  const Recall& recall) {
  std::optional<Result> tuned = recall(subject_of(device_key, operation, algorithm));
  // The winner among all algorithms is the winner within its own, too.
  if (!tuned && !algorithm.empty()) tuned = recall(subject_of(device_key, operation, ""));
  if (!tuned) return {std::move(ranking), std::nullopt};

  return led_by_winner(std::move(ranking), *std::move(tuned), find);
}

Preference prefer_like(Candidates ranking, Result neighbour) {
  return led_by_winner(std::move(ranking), std::move(neighbour), find_nearest);
}

}  // namespace sporkle::tuning
