// What a Conv2d points to: its executable, the checks on a call, and the memory of the last one.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "ops/conv/validate.hpp"
#include "runtime/operation/executable.hpp"

namespace sporkle::detail {

/// A layer's call, with the shapes as the caller sees them, which may lack the batch axis.
struct LayerSignature final : ConvSignature {
  LayerSignature(const conv::Problem& valid, const std::string& algorithm, const Shape& given)
      : ConvSignature(valid, {.algorithm = algorithm, .weights = schedule::Weights::kept}),
        input(given),
        output(conv::output_shape(valid, given.size())) {}

  [[nodiscard]] std::vector<Port> ports() const override;
  [[nodiscard]] bool is_empty() const { return problem.outputs() == 0; }

  const Shape input;
  const Shape output;
};

/// It is thread-safe.
class ConvState : Pinned {
 public:
  using Call = std::shared_ptr<const LayerSignature>;

  /// With "auto" the weights wait on the CPU, and go to each other device when it first needs them.
  ConvState(const Device& device, const ArrayView& given_weights,
            const std::optional<ArrayView>& bias, Conv2dOptions given);

  /// The device that was named or, for "auto", the CPU.
  [[nodiscard]] const Device& origin() const { return weights->weights().device(); }
  /// Where a call on this tensor runs. "auto" takes only tensors of its own context.
  [[nodiscard]] Device beside(const Tensor& input) const;

  /// Validates a call. That takes as long as a launch, so the latest answer is kept.
  Call check(const Shape& input, DType dtype, const Shape* residual = nullptr,
             DType residual_dtype = {});
  Call check(const Tensor& input, const std::optional<Tensor>& residual);
  /// A host residual is converted to the job's `dtype`, but never rounded to float16.
  Call check(const ArrayView& input, DType dtype, const std::optional<ArrayView>& residual);

  /// These two become the last call. The memory of a host `output` is dense, aligned and its own.
  void run(const Call& call, const Device& on, const Tensor& output, const Tensor& input,
           const std::optional<Tensor>& residual);
  void run(const Call& call, const ArrayView& output, const ArrayView& input,
           const std::optional<ArrayView>& residual);

  StreamPlan plan_stream(const Call& call, const Device& on);

  /// Completes what is known of a call, if the device holds so many at once.
  Explanation explain(const LayerSignature& call, const Outcome& outcome, int at_once = 1);
  Explanation explain_last();

  const Conv2dOptions options;
  const std::shared_ptr<LayerWeights> weights;
  OperationExecutable executable;

 private:
  void remember(const Call& call, Outcome outcome);

  std::mutex mutex_;
  Call last_checked_;
  Call last_call_;
  Outcome last_outcome_;
};

}  // namespace sporkle::detail
