#include "tune/shortlist.hpp"

#include <algorithm>
#include <ranges>

#include "core/error.hpp"
#include "core/shape.hpp"

namespace sporkle::tuning {

// The model errs in the same way on candidates that differ in one parameter only. An algorithm with
// several kernels may have other parameters for each.
bool are_neighbours(const plan::Candidate& a, const plan::Candidate& b) {
  if (a.algorithm != b.algorithm) return false;
  const auto unshared =
      std::ranges::count_if(a.configuration.parameters, [&](const auto& parameter) {
        return std::ranges::count(b.configuration.parameters, parameter) == 0;
      });
  return unshared <= 1 && a.configuration.parameters.size() == b.configuration.parameters.size();
}

std::vector<plan::Proposal> proposals_for(const DeviceInfo& info, const hal::Capabilities& device,
                                          const plan::Operation& operation) {
  for (const auto& operand : operation.operands()) {
    if (!operand) continue;
    hal::require_fits(info, device, byte_count(operand->shape, operand->dtype),
                      fmt::format("{}: the {} {}", operation.name(), operand->name,
                                  format_shape(operand->shape)));
  }
  return operation.proposals(device);
}

std::vector<plan::Candidate> ranked(const std::vector<plan::Proposal>& proposals,
                                    std::string_view algorithm, std::string_view operation,
                                    std::string_view device) {
  if (!algorithm.empty()) {
    const auto found = std::ranges::find(proposals, algorithm, &plan::Proposal::algorithm);
    if (found == proposals.end()) {
      fail("{}: the algorithm on {} must be one of {}; got '{}'", operation, device,
           fmt::join(proposals | std::views::transform(&plan::Proposal::algorithm), ", "),
           algorithm);
    }
    if (found->candidates.empty()) {
      fail("{}: the algorithm {} does not apply on {}: {}", operation, algorithm, device,
           found->refusal);
    }
    return found->candidates;
  }
  std::vector<plan::Candidate> all;
  for (const plan::Proposal& proposal : proposals) {
    all.insert(all.end(), proposal.candidates.begin(), proposal.candidates.end());
  }
  std::ranges::stable_sort(all, {}, &plan::Candidate::predicted_seconds);
  return all;
}

std::vector<plan::Candidate> shortlist(const std::vector<plan::Candidate>& ranking,
                                       const hal::Capabilities& device) {
  constexpr double kHopeless = 2.5;
  constexpr int kMostNeighbours = 3;
  const std::size_t most = device.code == hal::Code::native ? 32 : 12;  // Nothing to compile.
  std::vector<plan::Candidate> chosen;
  for (const plan::Candidate& candidate : ranking) {
    if (chosen.size() == most ||
        candidate.predicted_seconds > ranking.front().predicted_seconds * kHopeless) {
      break;
    }
    const auto is_near = [&](const plan::Candidate& other) {
      return are_neighbours(candidate, other);
    };
    if (std::ranges::count_if(chosen, is_near) < kMostNeighbours) chosen.push_back(candidate);
  }
  return chosen;
}

}  // namespace sporkle::tuning
