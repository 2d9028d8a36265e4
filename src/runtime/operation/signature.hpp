// A call of any plan::Operation, such as a convolution or a matrix product.
#pragma once

#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "ops/conv/operation.hpp"
#include "runtime/signature.hpp"

namespace sporkle::detail {

/// How a caller wants an operation run.
struct OperationOptions {
  std::string name = "conv2d";  ///< Begins its errors.
  std::string algorithm{};      ///< If it is not empty, no other is chosen.
  schedule::Weights weights = schedule::Weights::sent_each_call;
};

/// The operation has at least one output, or else nobody asks more of it than its ports.
class OperationSignature : public Signature {
 public:
  [[nodiscard]] virtual const plan::Operation& operation() const = 0;

  [[nodiscard]] std::string form() const override;
  [[nodiscard]] std::vector<Port> ports() const override;
  [[nodiscard]] double work() const override;
  [[nodiscard]] schedule::Outlook estimate(const hal::Adapter& adapter,
                                           const std::string& device_key,
                                           hal::DiskCache& cache) const override;

  const OperationOptions options;

 protected:
  explicit OperationSignature(OperationOptions given) : options(std::move(given)) {}
};

/// For an operation that is made from its problem and its name, as conv::Operation is.
template <class Operation, class Problem>
class ProblemSignature : public OperationSignature {
 public:
  ProblemSignature(Problem valid, OperationOptions given)
      : OperationSignature(std::move(given)),
        problem(std::move(valid)),
        operation_(problem, options.name) {}

  [[nodiscard]] const plan::Operation& operation() const override { return operation_; }

  [[nodiscard]] bool equals(const PlanKey& other) const override {
    if (typeid(other) != typeid(*this)) return false;
    const auto& alike = static_cast<const ProblemSignature&>(other);
    return problem == alike.problem && options.algorithm == alike.options.algorithm;
  }

  const Problem problem;

 private:
  Operation operation_;
};

using ConvSignature = ProblemSignature<conv::Operation, conv::Problem>;

}  // namespace sporkle::detail
