#pragma once

#include <string_view>

#include "ops/conv/problem.hpp"
#include "plan/operation.hpp"

namespace sporkle::conv {

/// A problem with at least one output, and the list of algorithms for it.
class Operation : public plan::Operation {
 public:
  explicit Operation(const Problem& problem, std::string_view name = "conv2d")
      : problem_(problem), name_(name) {}

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] std::vector<std::optional<plan::Operand>> operands() const override;
  [[nodiscard]] std::string key() const override;
  [[nodiscard]] std::string form() const override;
  [[nodiscard]] std::unique_ptr<plan::Operation> miniature() const override;
  [[nodiscard]] double flops() const override;
  [[nodiscard]] std::vector<plan::Proposal> proposals(
      const hal::Capabilities& device) const override;
  [[nodiscard]] plan::Recipe recipe(const plan::Candidate& candidate,
                                    const hal::Capabilities& device) const override;
  [[nodiscard]] Check check(plan::Values values, ThreadPool& threads) const override;

 private:
  Problem problem_;
  std::string_view name_;
};

}  // namespace sporkle::conv
