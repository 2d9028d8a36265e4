#include "api/one_shot.hpp"

#include "api/context_state.hpp"
#include "api/operands.hpp"
#include "ops/conv/operation.hpp"

namespace sporkle::detail {

void OneShot::run(const Tensor& output, const plan::Operands& operands) const {
  DeviceState& state = Access::state(output.device());
  std::unique_lock lock(state.one_shot_mutex);
  const auto plan = state.one_shot_plans.find_or_make({problem, algorithm}, [&] {
    const conv::Operation operation(problem, name);
    const plan::Candidate candidate = state.tuner.choose(operation, algorithm).candidate;
    return std::make_shared<plan::Plan>(state.runtime,
                                        operation.recipe(candidate, state.runtime.capabilities()));
  });
  lock.unlock();
  Access::state(output).written = plan->pack_and_run(operands);
}

Array OneShot::run(const Device& device, const Shape& output_shape, const ArrayView& input,
                   const ArrayView& weights, const std::optional<ArrayView>& bias) const {
  const auto call = [&](const Device& on) {
    return compute_array(on, output_shape, problem.dtype, [&](const Tensor& output) {
      const std::optional<Tensor> tensors[] = {
          lend(on, input, problem.dtype), lend(on, weights, problem.weight_dtype),
          lend(on, bias, DType::float32), std::nullopt, output};
      plan::Operands operands{};
      std::ranges::transform(tensors, operands.begin(), [](const std::optional<Tensor>& tensor) {
        return tensor ? Access::state(*tensor).buffer.get() : nullptr;
      });
      run(output, operands);
    });
  };
  ContextState* const automatic = Access::automatic(device);
  if (automatic == nullptr) return call(device);
  const auto job = automatic->chooser().job(std::make_unique<conv::Operation>(problem, name),
                                            algorithm, schedule::Weights::sent_each_call);
  return automatic->run(*job, nullptr, call);
}

}  // namespace sporkle::detail
