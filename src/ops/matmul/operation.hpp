#pragma once

#include <string_view>

#include "ops/matmul/problem.hpp"
#include "plan/algorithm.hpp"

namespace sporkle::matmul {

/// A product whose operands both come with each call. Its kernels read them in place, and take all
/// sizes and strides as parameters.
class Operation : public plan::AlgorithmicOperation<Problem> {
 public:
  explicit Operation(const Problem& problem, std::string_view name = "matmul");

  /// Whether one of its algorithms has this name.
  static bool has_algorithm(std::string_view name);

  [[nodiscard]] std::string_view name() const override { return name_; }
  /// Each is one axis, from its first element to its last.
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
  [[nodiscard]] Check check(plan::Values values, ThreadPool& threads) const override;

 private:
  std::string_view name_;
};

}  // namespace sporkle::matmul
