#pragma once

#include <string_view>

#include "ops/conv/problem.hpp"
#include "plan/algorithm.hpp"

namespace sporkle::conv {

/// A problem with at least one output, and the list of algorithms for it.
class Operation : public plan::AlgorithmicOperation<Problem> {
 public:
  explicit Operation(const Problem& problem, std::string_view name = "conv2d");

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] std::vector<std::optional<plan::Operand>> operands() const override;
  [[nodiscard]] std::string key() const override;
  [[nodiscard]] std::string form() const override;
  [[nodiscard]] plan::Extents extents() const override;
  [[nodiscard]] std::unique_ptr<plan::Operation> scaled(double factor) const override;
  [[nodiscard]] std::vector<std::unique_ptr<plan::Operation>> specimens(
      double factor) const override;
  [[nodiscard]] std::unique_ptr<plan::Operation> miniature() const override;
  [[nodiscard]] plan::Repetition repetition(plan::Slot slot) const override;
  [[nodiscard]] double flops() const override;
  [[nodiscard]] std::vector<plan::Proposal> proposals(
      const hal::Capabilities& device) const override;
  [[nodiscard]] plan::Recipe recipe(const plan::Candidate& candidate,
                                    const hal::Capabilities& device,
                                    plan::Sizes sizes = plan::Sizes::constants) const override;
  [[nodiscard]] Check check(plan::Values values, ThreadPool& threads) const override;

 private:
  std::string_view name_;
};

}  // namespace sporkle::conv
