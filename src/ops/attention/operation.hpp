#pragma once

#include "ops/attention/problem.hpp"
#include "plan/algorithm.hpp"

namespace sporkle::attention {

/// Attention whose operands all come with each call. Its kernels read them in place.
class Operation : public plan::AlgorithmicOperation<Problem> {
 public:
  explicit Operation(const Problem& problem, std::string_view name = "attention");

  [[nodiscard]] std::string_view name() const override { return name_; }
  /// Each is one axis, from the start of its binding to its last element.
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
  [[nodiscard]] Check check(plan::Values values, ThreadPool& threads) const override;

 private:
  std::string_view name_;
};

}  // namespace sporkle::attention
