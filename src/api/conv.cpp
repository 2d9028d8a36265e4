#include "sporkle/conv.hpp"

#include <utility>

#include "api/conv_state.hpp"
#include "api/one_shot.hpp"
#include "api/operands.hpp"
#include "api/tune.hpp"
#include "core/elements.hpp"
#include "ops/conv/reference.hpp"

namespace sporkle {

using detail::Access;
using detail::ResidentConv;
using detail::type_of;

namespace {

// A float32 output asks for float32, also of a float64 input.
DType result_dtype(const ArrayView& input, bool output_is_float32) {
  return input.dtype() == DType::float64 && output_is_float32 ? DType::float32
                                                              : conv::job_dtype(input.dtype());
}

}  // namespace

Conv2d::Conv2d(const Device& device, const ArrayView& weights, const std::optional<ArrayView>& bias,
               const Conv2dOptions& options) {
  const conv::Request request = detail::request_of(DType::float32, {}, weights, bias);
  conv::validate_weights(request.weights, request.bias, options);
  state_ = make_process_local<detail::ConvState>(device, weights, bias, options);
}

detail::ConvState& Conv2d::state() const {
  Access::state(state_->origin.device());  // Refuses a forked child.
  return *state_;
}

Tensor Conv2d::operator()(const Tensor& input, const std::optional<Tensor>& residual) const {
  const auto request = state().request(input, residual);
  const conv::Problem& problem = request->problem;
  ResidentConv& resident = state().beside(input);
  Tensor output = resident.device().empty(request->output, problem.dtype, problem.output_layout);
  state().run(resident, problem, output, input, residual);
  return output;
}

void Conv2d::run_into(Tensor& output, const Tensor& input,
                      const std::optional<Tensor>& residual) const {
  const auto request = state().request(input, residual);
  if (output.shape() != request->output || output.dtype() != input.dtype()) {
    conv::validate_like_output("conv2d", "output", type_of(output),
                               {request->output, input.dtype()});
  }
  state().run(state().beside(input), request->problem, output, input, residual);
}

Array Conv2d::operator()(const ArrayView& input, const std::optional<ArrayView>& residual) const {
  const conv::Problem problem = state().problem(detail::computed_dtype(input), input, residual);
  Array output = Access::make(state().origin.device(),
                              conv::output_shape(problem, input.shape().size()), problem.dtype);
  state().run_from_host(problem, output, input, residual);
  return detail::as_dtype(std::move(output), conv::job_dtype(input.dtype()));
}

void Conv2d::run_into(void* output, std::size_t bytes, const ArrayView& input,
                      const std::optional<ArrayView>& residual) const {
  const Shape shape = output_shape(input.shape());
  const DType result = result_dtype(input, bytes == byte_count(shape, DType::float32));
  const DType computed = is_float(input.dtype()) ? result : detail::computed_dtype(input);
  const conv::Problem problem = state().problem(computed, input, residual);
  require_room(output, bytes, shape, result);
  const ArrayView place(output, result, shape);
  if (computed == result && is_aligned(place) && !may_overlap(place, input) &&
      !(residual && may_overlap(place, *residual))) {
    state().run_from_host(problem, place, input, residual);
    return;
  }
  const Array values(shape, computed);
  state().run_from_host(problem, values, input, residual);
  copy_elements(values, 0, values.size(), output, result);
}

Array Conv2d::weights() const {
  return state().to_host().weights;
}

std::optional<Array> Conv2d::bias() const {
  return state().to_host().bias;
}

Stream Conv2d::stream(const StreamOptions& options) const {
  const auto planner = [state = state_](const Device& device, const Shape& shape, DType dtype) {
    return state->plan_stream(device, shape, dtype);
  };
  return Access::make(make_process_local<detail::StreamState>(planner, state().device, options));
}

Shape Conv2d::output_shape(const Shape& input_shape) const {
  return conv2d_output_shape(input_shape, state().origin.weights().shape(), state().options);
}

Explanation Conv2d::explain(const Shape& input_shape, DType dtype) const {
  const conv::Problem problem =
      state().problem(conv::TensorType{input_shape, conv::job_dtype(dtype)});
  Device device = state().origin.device();
  schedule::Pick pick;
  if (detail::ContextState* const automatic = state().automatic;
      automatic != nullptr && problem.outputs() > 0) {
    automatic->chooser().home();  // Loads the drivers, so that every device is weighed.
    pick = automatic->chooser().choose(*state().job_for(problem), state().holds());
    device = automatic->open(*pick.adapter);
  }
  return state().explain(device, problem, pick);
}

Explanation Conv2d::explain_last() const {
  return state().explain_last();
}

TuneResult Conv2d::tune(const Shape& input_shape, DType dtype, const TuneOptions& options) {
  const conv::Problem problem =
      state().problem(conv::TensorType{input_shape, conv::job_dtype(dtype)});
  if (problem.outputs() == 0) return {.choice = {"none", ""}, .complete = true};

  std::vector<detail::TuneJob> tunings;
  std::shared_ptr<schedule::Job> job;
  if (detail::ContextState* const automatic = state().automatic) {
    job = state().job_for(problem);
    for (const hal::Adapter* const adapter : automatic->chooser().likely_devices(*job)) {
      tunings.push_back({automatic->open(*adapter), problem, state().options.algorithm});
    }
  } else {
    tunings.push_back({state().device, problem, state().options.algorithm});
  }

  const TuneResult result = detail::tune_jobs(tunings, options).front();
  for (const detail::TuneJob& tuning : tunings)
    state().on(tuning.device, problem.dtype).forget_plan(problem);
  if (job) state().automatic->chooser().forget(*job);
  return result;
}

Check Conv2d::check(const ArrayView& output, const ArrayView& input,
                    const std::optional<ArrayView>& residual) const {
  const conv::Problem problem =
      state().problem(result_dtype(input, output.dtype() == DType::float32), input, residual);
  conv::validate_like_output("conv2d", "output", {output.shape(), problem.dtype},
                             {conv::output_shape(problem, input.shape().size()), problem.dtype});
  const ResidentConv::OnHost host = state().to_host();
  const std::optional<ArrayView> values[] = {input, host.weights.view(), host.bias_view(), residual,
                                             output};
  return conv::check_against_reference(problem, values,
                                       Access::state(state().origin.device()).host_threads());
}

Array conv2d(const Device& device, const ArrayView& input, const ArrayView& weights,
             const std::optional<ArrayView>& bias, const Conv2dOptions& options) {
  const conv::Problem problem = conv::validate_conv(
      detail::request_of(detail::computed_dtype(input), input.shape(), weights, bias), options);
  const Shape shape = conv::output_shape(problem, input.shape().size());
  if (problem.outputs() == 0) return Array(shape, problem.dtype);
  return detail::as_dtype(detail::OneShot{problem, "conv2d", options.algorithm}.run(
                              device, shape, {input, weights, bias}),
                          conv::job_dtype(input.dtype()));
}

Shape conv2d_output_shape(const Shape& input_shape, const Shape& weights_shape,
                          const Conv2dOptions& options) {
  return conv::output_shape(conv::validate_conv({{input_shape}, {weights_shape}}, options),
                            input_shape.size());
}

}  // namespace sporkle
