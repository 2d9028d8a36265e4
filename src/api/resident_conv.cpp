#include "api/resident_conv.hpp"

#include "api/operands.hpp"
#include "api/state.hpp"
#include "core/elements.hpp"
#include "core/error.hpp"
#include "ops/conv/operation.hpp"

namespace sporkle::detail {

ResidentConv::ResidentConv(const Device& device, const ArrayView& weights,
                           const std::optional<ArrayView>& bias, std::string algorithm)
    : weights_(upload(device, weights, storage_dtype(weights.dtype()))),
      bias_(bias ? std::optional(upload(device, *bias, DType::float32)) : std::nullopt),
      algorithm_(std::move(algorithm)) {}

ResidentConv::Planned ResidentConv::make_plan(const conv::Problem& problem,
                                              const plan::Operands& operands) {
  DeviceState& state = Access::state(device());
  const conv::Operation operation(problem);
  tuning::Decision decision = state.tuner.choose(operation, algorithm_);
  plan::Recipe recipe = operation.recipe(decision.candidate, state.runtime.capabilities());

  std::weak_ptr<const hal::Buffer>& packing = packings_[recipe.packing];
  const plan::Plan::Packed packed = packing.lock();
  auto plan = std::make_shared<plan::Plan>(state.runtime, std::move(recipe), packed);
  if (!packed) plan->pack(operands);
  packing = plan->packed();
  return {plan, std::make_shared<Account>(problem, std::move(decision.explanation))};
}

std::shared_ptr<const ResidentConv::Account> ResidentConv::run(
    const conv::Problem& problem, const Tensor& output, const Tensor& input,
    const std::optional<Tensor>& residual) {
  const auto image = [&](const std::optional<Tensor>& tensor, std::string_view name) {
    if (const auto layout = tensor ? tensor->layout() : std::nullopt;
        layout && *layout != problem.input_layout) {
      fail("conv2d: the {} must be in the layout {}; got a tensor in {}", name,
           to_string(problem.input_layout), to_string(*layout));
    }
    return buffer_of(tensor, device(), "conv2d", name);
  };
  const plan::Operands operands{image(input, "input"),
                                buffer_of(weights_, device(), "conv2d", "weights"),
                                buffer_of(bias_, device(), "conv2d", "bias"),
                                image(residual, "residual"), image(output, "output")};
  if (operands[conv::kOutput] == operands[conv::kInput] ||
      operands[conv::kOutput] == operands[conv::kResidual]) {
    fail("conv2d: the output must be a tensor of its own; got the input or the residual");
  }
  if (problem.outputs() == 0) return nullptr;

  std::unique_lock lock(mutex_);
  const Planned planned =
      plans_.find_or_make(problem, [&] { return make_plan(problem, operands); });
  lock.unlock();
  Access::state(output).written = planned.plan->run(operands);
  return planned.account;
}

void ResidentConv::forget_plan(const conv::Problem& problem) {
  const std::scoped_lock lock(mutex_);
  plans_.erase(problem);
}

}  // namespace sporkle::detail
