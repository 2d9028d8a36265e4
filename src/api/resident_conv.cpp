#include "api/resident_conv.hpp"

#include "api/operands.hpp"
#include "api/state.hpp"
#include "core/elements.hpp"
#include "core/error.hpp"
#include "ops/conv/operation.hpp"

namespace sporkle::detail {

ResidentConv::ResidentConv(const Device& device, const ArrayView& weights,
                           const std::optional<ArrayView>& bias, DType dtype, std::string algorithm)
    : weights_(upload(device, weights, conv::weight_dtype(weights.dtype(), dtype))),
      bias_(bias ? std::optional(upload(device, *bias, conv::bias_dtype(dtype))) : std::nullopt),
      algorithm_(std::move(algorithm)) {}

Tensors ResidentConv::tensors() const {
  Tensors tensors{};
  tensors[conv::kWeights] = &weights_;
  tensors[conv::kBias] = address_of(bias_);
  return tensors;
}

ResidentConv::OnHost ResidentConv::to_host() const {
  return {download(weights_), bias_ ? std::optional(download(*bias_)) : std::nullopt};
}

ResidentConv::Planned ResidentConv::plan_for(const conv::Problem& problem) {
  const std::scoped_lock lock(mutex_);
  return plans_.find_or_make(problem, [&] { return make_plan(problem); });
}

ResidentConv::Planned ResidentConv::make_plan(const conv::Problem& problem) {
  DeviceState& state = Access::state(device());
  const conv::Operation operation(problem);
  tuning::Decision decision = state.tuner.choose(operation, algorithm_);
  plan::Recipe recipe = operation.recipe(decision.candidate, state.runtime.capabilities());

  std::weak_ptr<const hal::Buffer>& packing = packings_[recipe.packing];
  const plan::Plan::Packed packed = packing.lock();
  auto plan = std::make_shared<plan::Plan>(state.runtime, std::move(recipe), packed);
  if (!packed) plan->submit(buffers_of(tensors()), plan::Plan::Phases::pack);
  packing = plan->packed();
  return {plan, std::make_shared<Account>(problem, std::move(decision.explanation))};
}

std::shared_ptr<const ResidentConv::Account> ResidentConv::run(
    const conv::Problem& problem, const Tensor& output, const Tensor& input,
    const std::optional<Tensor>& residual) {
  const auto image = [&](const Tensor* tensor, std::string_view name) {
    if (const auto layout = tensor != nullptr ? tensor->layout() : std::nullopt;
        layout && *layout != problem.input_layout) {
      fail("conv2d: the {} must be in the layout {}; got a tensor in {}", name,
           to_string(problem.input_layout), to_string(*layout));
    }
    return require_on(device(), tensor, "conv2d", name);
  };
  Tensors operands = tensors();
  operands[conv::kInput] = image(&input, "input");
  operands[conv::kResidual] = image(address_of(residual), "residual");
  operands[conv::kOutput] = image(&output, "output");
  if (const plan::Operands buffers = buffers_of(operands);
      buffers[conv::kOutput] == buffers[conv::kInput] ||
      buffers[conv::kOutput] == buffers[conv::kResidual]) {
    fail("conv2d: the output must be a tensor of its own; got the input or the residual");
  }
  if (problem.outputs() == 0) return nullptr;

  const Planned planned = plan_for(problem);
  launch(planned.plan, plan::Plan::Phases::run, operands, output);
  return planned.account;
}

void ResidentConv::forget_plan(const conv::Problem& problem) {
  const std::scoped_lock lock(mutex_);
  plans_.erase(problem);
}

}  // namespace sporkle::detail
