#include "api/one_shot.hpp"

#include "api/context_state.hpp"
#include "api/operands.hpp"
#include "api/piecewise.hpp"
#include "ops/conv/operation.hpp"

namespace sporkle::detail {

void OneShot::run(const Tensor& output, const plan::Operands& operands) const {
  constexpr std::size_t kLargePlanBytes = 16 * kMiB;
  DeviceState& state = Access::state(output.device());
  std::unique_lock lock(state.one_shot_mutex);
  const auto plan = state.one_shot_plans.find_or_make({problem, algorithm}, [&] {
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
  lock.unlock();
  Access::state(output).written = plan->pack_and_run(operands);
}

void OneShot::run(const Tensor& output, const HostOperands& operands) const {
  const Device& device = output.device();
  const std::optional<Tensor> tensors[] = {lend(device, operands.input, problem.dtype),
                                           lend(device, operands.weights, problem.weight_dtype),
                                           lend(device, operands.bias, DType::float32),
                                           lend(device, operands.residual, problem.dtype), output};
  plan::Operands buffers{};
  std::ranges::transform(tensors, buffers.begin(), [](const std::optional<Tensor>& tensor) {
    return tensor ? Access::state(*tensor).buffer.get() : nullptr;
  });
  run(output, buffers);
}

Array OneShot::run(const Device& device, const Shape& output_shape,
                   const HostOperands& operands) const {
  const auto call = [&](const Device& on) {
    if (const auto pieces = pieces_for(on, problem))
      return run_in_pieces(on, *this, *pieces, output_shape, operands);
    return compute_array(on, output_shape, problem.dtype,
                         [&](const Tensor& output) { run(output, operands); });
  };
  ContextState* const automatic = Access::automatic(device);
  if (automatic == nullptr) return call(device);
  const auto job = automatic->chooser().job(std::make_unique<conv::Operation>(problem, name),
                                            algorithm, schedule::Weights::sent_each_call);
  return automatic->run(*job, nullptr,
                        [&](const Device& on, const schedule::Pick& /*pick*/) { return call(on); });
}

}  // namespace sporkle::detail
