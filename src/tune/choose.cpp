#include "tune/choose.hpp"

#include <algorithm>
#include <ranges>

#include "core/error.hpp"
#include "core/shape.hpp"

namespace sporkle::tune {
namespace {

using Proposals = std::vector<plan::Proposal>;

const plan::Candidate& forced(const Proposals& proposals, std::string_view algorithm,
                              std::string_view operation, std::string_view device) {
  const auto found = std::ranges::find(proposals, algorithm, &plan::Proposal::algorithm);
  if (found == proposals.end()) {
    fail("{}: the algorithm on {} must be one of {}; got '{}'", operation, device,
         fmt::join(proposals | std::views::transform(&plan::Proposal::algorithm), ", "), algorithm);
  }
  if (found->candidates.empty()) {
    fail("{}: the algorithm {} does not apply on {}: {}", operation, algorithm, device,
         found->refusal);
  }
  return found->candidates.front();
}

const plan::Candidate& fastest(const Proposals& proposals, std::string_view operation,
                               std::string_view device) {
  const plan::Candidate* best = nullptr;
  std::string refusals;
  for (const plan::Proposal& proposal : proposals) {
    if (proposal.candidates.empty()) {
      refusals += fmt::format("; {}: {}", proposal.algorithm, proposal.refusal);
    } else if (best == nullptr ||
               proposal.candidates.front().predicted_seconds < best->predicted_seconds) {
      best = &proposal.candidates.front();
    }
  }
  if (best == nullptr) {
    fail<DeviceError>("{}: no algorithm applies on {}{}", operation, device, refusals);
  }
  return *best;
}

Explanation::Alternative describe(const plan::Proposal& proposal) {
  if (proposal.candidates.empty()) {
    return {{std::string(proposal.algorithm), {}}, 0, proposal.refusal};
  }
  const plan::Candidate& best = proposal.candidates.front();
  return {best.describe(), best.predicted_seconds, {}};
}

}  // namespace

Decision choose(const hal::Runtime& runtime, const plan::Operation& operation,
                std::string_view algorithm) {
  for (const auto& operand : operation.operands()) {
    if (!operand) continue;
    runtime.require_fits(byte_count(operand->shape, operand->dtype),
                         fmt::format("{}: the {} {}", operation.name(), operand->name,
                                     format_shape(operand->shape)));
  }

  const std::string& device = runtime.info().id;
  const Proposals proposals = operation.proposals(runtime.capabilities());
  Decision decision;
  decision.candidate = algorithm.empty() ? fastest(proposals, operation.name(), device)
                                         : forced(proposals, algorithm, operation.name(), device);
  decision.explanation.device = device;
  decision.explanation.choice = decision.candidate.describe();
  decision.explanation.reason =
      algorithm.empty() ? "it has the least predicted time" : "it was asked for by name";
  for (const plan::Proposal& proposal : proposals) {
    decision.explanation.alternatives.push_back(describe(proposal));
  }
  return decision;
}

}  // namespace sporkle::tune
