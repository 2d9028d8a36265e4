#include "api/one_shot.hpp"

#include "api/context_state.hpp"
#include "api/operands.hpp"
#include "api/piecewise.hpp"
#include "ops/conv/operation.hpp"

namespace sporkle::detail {

std::shared_ptr<plan::Plan> OneShot::plan_on(const Device& device) const {
  constexpr std::size_t kLargePlanBytes = 16 * kMiB;
  DeviceState& state = Access::state(device);
  const std::scoped_lock lock(state.one_shot_mutex);
  auto plan = state.one_shot_plans.find_or_make({problem, algorithm}, [&] {
    const conv::Operation operation(problem, name);
    const plan::Candidate candidate = state.tuner.choose(operation, algorithm).candidate;
    return std::make_shared<plan::Plan>(state.runtime,
                                        operation.recipe(candidate, state.runtime.capabilities()));
  });
  // Large plans would keep their memory from the rest of the program, so only the latest stays.
  if (plan->bytes() > kLargePlanBytes) {
    state.one_shot_plans.erase_if(
        [&](const auto& other) { return other != plan && other->bytes() > kLargePlanBytes; });
  }
  return plan;
}

void OneShot::run(const Tensor& output, const Tensors& tensors) const {
  launch(plan_on(output.device()), plan::Plan::Phases::both, tensors, output);
}

Array OneShot::run(const Device& device, const Shape& output_shape,
                   const HostOperands& operands) const {
  refuse_while_recording("a call on host arrays");
  ContextState* const automatic = Access::automatic(device);
  Array result =
      Access::make(automatic != nullptr ? automatic->open(automatic->registry().host()) : device,
                   output_shape, problem.dtype);
  const auto call = [&](const Device& on, const schedule::Pick& /*pick*/) {
    if (const auto pieces = pieces_for(on, problem)) {
      run_in_pieces(on, *this, *pieces, operands, result);
      return;
    }
    compute_into(on, result, [&](const Tensor& output) {
      const Tensor input = lend(on, operands.input, problem.dtype);
      const Tensor weights = lend(on, operands.weights, problem.weight_dtype);
      const std::optional<Tensor> bias = lend(on, operands.bias, conv::bias_dtype(problem.dtype));
      const std::optional<Tensor> residual = lend(on, operands.residual, problem.dtype);
      run(output, {&input, &weights, address_of(bias), address_of(residual), &output});
    });
  };
  if (automatic == nullptr) {
    call(device, {});
  } else {
    const auto job = automatic->chooser().job(std::make_unique<conv::Operation>(problem, name),
                                              algorithm, schedule::Weights::sent_each_call);
    automatic->run(*job, nullptr, call);
  }
  return result;
}

}  // namespace sporkle::detail
