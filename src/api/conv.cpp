#include "sporkle/conv.hpp"

#include <array>
#include <utility>

#include "api/conv_state.hpp"
#include "api/operands.hpp"
#include "core/elements.hpp"
#include "ops/conv/reference.hpp"
#include "runtime/tensors.hpp"

namespace sporkle {

using detail::Access;
using detail::type_of;

namespace {

// A float32 output asks for float32, also of a float64 input.
DType result_dtype(const ArrayView& input, bool output_is_float32) {
  return input.dtype() == DType::float64 && output_is_float32 ? DType::float32
                                                              : conv::job_dtype(input.dtype());
}

DType computed_dtype(const detail::ConvState& conv, const ArrayView& input,
                     const std::optional<ArrayView>& residual = {}) {
  const bool needs_weights_whole = !is_float(input.dtype()) && conv.weights->has_wide_integers();
  return needs_weights_whole ? DType::float64 : detail::computed_dtype(input, residual);
}

DType slot_dtype(const detail::ConvState& conv, const ArrayView& batch) {
  if (computed_dtype(conv, batch) != conv::job_dtype(batch.dtype()))
    fail(
        "the sums have integers that float32 would round; convert the batch to float64 or float32");
  return conv::job_dtype(batch.dtype());
}

}  // namespace

Conv2d::Conv2d(const Device& device, const ArrayView& weights, const std::optional<ArrayView>& bias,
               const Conv2dOptions& options) {
  const conv::Request request = detail::request_of(DType::float32, {}, weights, bias);
  conv::validate_weights(request.weights, request.bias, options);
  state_ = make_process_local<detail::ConvState>(device, weights, bias, options);
}

detail::ConvState& Conv2d::state() const {
  Access::state(state_->origin());  // Refuses a forked child.
  return *state_;
}

Tensor Conv2d::operator()(const Tensor& input, const std::optional<Tensor>& residual) const {
  const auto call = state().check(input, residual);
  const Device device = state_->beside(input);
  Tensor output =
      detail::uninitialised(device, call->output, input.dtype(), state_->options.layout);
  state_->run(call, device, output, input, residual);
  return output;
}

void Conv2d::run_into(Tensor& output, const Tensor& input,
                      const std::optional<Tensor>& residual) const {
  const auto call = state().check(input, residual);
  if (output.shape() != call->output || output.dtype() != input.dtype())
    conv::validate_like_output("conv2d", "output", type_of(output), {call->output, input.dtype()});
  state_->run(call, state_->beside(input), output, input, residual);
}

Array Conv2d::operator()(const ArrayView& input, const std::optional<ArrayView>& residual) const {
  const auto call = state().check(input, computed_dtype(state(), input, residual), residual);
  Array output = Access::make(state_->origin(), call->output, call->problem.dtype);
  state_->run(call, output, input, residual);
  return detail::as_dtype(std::move(output), conv::job_dtype(input.dtype()));
}

void Conv2d::run_into(void* output, std::size_t bytes, const ArrayView& input,
                      const std::optional<ArrayView>& residual) const {
  const Shape shape = output_shape(input.shape());
  const DType result = result_dtype(input, bytes == byte_count(shape, DType::float32));
  const DType computed =
      is_float(input.dtype()) ? result : computed_dtype(state(), input, residual);
  const auto call = state().check(input, computed, residual);
  require_room(output, bytes, shape, result);
  const ArrayView place(output, result, shape);
  if (computed == result && is_aligned(place) && !may_overlap(place, input) &&
      !(residual && may_overlap(place, *residual))) {
    state_->run(call, place, input, residual);
    return;
  }
  const Array values(shape, computed);
  state_->run(call, values, input, residual);
  copy_elements(values, 0, values.size(), output, result);
}

Array Conv2d::weights() const {
  return state().weights->to_host().weights;
}

std::optional<Array> Conv2d::bias() const {
  return state().weights->to_host().bias;
}

Stream Conv2d::stream(const StreamOptions& options) const {
  const auto planner = [state = state_](const Device& device, const Shape& shape, DType dtype) {
    return state->plan_stream(state->check(shape, dtype), device);
  };
  return Access::make(make_process_local<detail::StreamState>(
      planner, [state = state_](const ArrayView& batch) { return slot_dtype(*state, batch); },
      state().executable.device(), options));
}

Shape Conv2d::output_shape(const Shape& input_shape) const {
  return conv2d_output_shape(input_shape, state().weights->weights().shape(), state().options);
}

Explanation Conv2d::explain(const Shape& input_shape, DType dtype) const {
  const auto call = state().check(input_shape, conv::job_dtype(dtype));
  return state_->explain(*call, call->is_empty() ? detail::Outcome{state_->origin()}
                                                 : state_->executable.foresee(*call));
}

Explanation Conv2d::explain_last() const {
  return state().explain_last();
}

TuneResult Conv2d::tune(const Shape& input_shape, DType dtype, const TuneOptions& options) {
  const auto call = state().check(input_shape, conv::job_dtype(dtype));
  if (call->is_empty()) return {.choice = {"none", ""}, .complete = true};
  return state_->executable.tune(call, options);
}

Check Conv2d::check(const ArrayView& output, const ArrayView& input,
                    const std::optional<ArrayView>& residual) const {
  const auto call =
      state().check(input, result_dtype(input, output.dtype() == DType::float32), residual);
  const conv::Problem& problem = call->problem;
  conv::validate_like_output("conv2d", "output", {output.shape(), problem.dtype},
                             {call->output, problem.dtype});
  const detail::LayerWeights::OnHost host = state_->weights->to_host();
  const std::optional<ArrayView> values[] = {input, host.weights.view(), host.bias_view(), residual,
                                             output};
  return conv::check_against_reference(problem, values,
                                       Access::state(state_->origin()).host_threads());
}

Array conv2d(const Device& device, const ArrayView& input, const ArrayView& weights,
             const std::optional<ArrayView>& bias, const Conv2dOptions& options) {
  const conv::Problem problem =
      conv::validate_conv(detail::request_of(detail::computed_dtype(input, bias, &weights),
                                             input.shape(), weights, bias),
                          options);
  const Shape shape = conv::output_shape(problem, input.shape().size());
  if (problem.outputs() == 0) return Array(shape, problem.dtype);
  const auto signature = std::make_shared<const detail::ConvSignature>(
      problem, detail::OperationOptions{.algorithm = options.algorithm});
  Array output = Access::make(Access::nearest(device), shape, problem.dtype);
  const ArrayView place = output;
  detail::OperationExecutable(device).run(
      signature, std::array<const ArrayView*, conv::kOutput + 1>{
                     &input, &weights, bias ? &*bias : nullptr, nullptr, &place});
  return detail::as_dtype(std::move(output), conv::job_dtype(input.dtype()));
}

Shape conv2d_output_shape(const Shape& input_shape, const Shape& weights_shape,
                          const Conv2dOptions& options) {
  return conv::output_shape(conv::validate_conv({{input_shape}, {weights_shape}}, options),
                            input_shape.size());
}

}  // namespace sporkle
