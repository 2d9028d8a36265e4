#include "api/conv_state.hpp"

#include <array>
#include <utility>

#include "api/operands.hpp"
#include "core/error.hpp"
#include "runtime/operation/piecewise.hpp"
#include "runtime/sequence.hpp"
#include "runtime/slabs.hpp"
#include "runtime/tensors.hpp"
#include "tune/shortlist.hpp"

namespace sporkle::detail {

std::vector<Port> LayerSignature::ports() const {
  std::vector<Port> ports;
  ports.reserve(3);
  ports.push_back({conv::kInput, hal::Memory::upload, input, problem.dtype});
  if (problem.has_residual)
    ports.push_back({conv::kResidual, hal::Memory::upload, output, problem.dtype});
  ports.push_back({conv::kOutput, hal::Memory::download, output, problem.dtype});
  return ports;
}

ConvState::ConvState(const Device& device, const ArrayView& given_weights,
                     const std::optional<ArrayView>& bias, Conv2dOptions given)
    : options(std::move(given)),
      weights(std::make_shared<LayerWeights>(Access::nearest(device), given_weights, bias)),
      executable(device, weights) {}

Device ConvState::beside(const Tensor& input) const {
  ContextState* const automatic = executable.automatic();
  return executable.beside(automatic != nullptr && automatic->has_opened(input.device()) ? &input
                                                                                         : nullptr);
}

ConvState::Call ConvState::check(const Shape& input, DType dtype, const Shape* residual,
                                 DType residual_dtype) {
  std::unique_lock lock(mutex_);
  if (const Call& last = last_checked_;
      last && input == last->input && dtype == last->problem.dtype &&
      (residual != nullptr) == last->problem.has_residual &&
      (residual == nullptr || (*residual == last->output && residual_dtype == dtype))) {
    return last;
  }
  lock.unlock();
  conv::Request request{{input, dtype}, type_of(weights->weights()), type_of(weights->bias())};
  request.weights.dtype = conv::weight_dtype(request.weights.dtype, dtype);
  if (request.bias) request.bias->dtype = conv::bias_dtype(dtype);
  if (residual != nullptr) request.residual = {*residual, residual_dtype};
  const auto call = std::make_shared<const LayerSignature>(conv::validate_conv(request, options),
                                                           options.algorithm, input);
  lock.lock();
  return last_checked_ = call;
}

ConvState::Call ConvState::check(const Tensor& input, const std::optional<Tensor>& residual) {
  return residual ? check(input.shape(), input.dtype(), &residual->shape(), residual->dtype())
                  : check(input.shape(), input.dtype());
}

ConvState::Call ConvState::check(const ArrayView& input, DType dtype,
                                 const std::optional<ArrayView>& residual) {
  if (!residual) return check(input.shape(), dtype);
  return check(input.shape(), dtype, &residual->shape(),
               dtype == DType::float16 ? conv::job_dtype(residual->dtype()) : dtype);
}

void ConvState::remember(const Call& call, Outcome outcome) {
  const std::scoped_lock lock(mutex_);
  last_call_ = call;
  last_outcome_ = std::move(outcome);
}

void ConvState::run(const Call& call, const Device& on, const Tensor& output, const Tensor& input,
                    const std::optional<Tensor>& residual) {
  const auto require = [&](const Tensor& tensor, std::string_view name) {
    if (const auto layout = tensor.layout(); layout && *layout != options.layout) {
      fail("conv2d: the {} must be in the layout {}; got a tensor in {}", name,
           to_string(options.layout), to_string(*layout));
    }
    require_on(on, tensor, "conv2d", name);
  };
  require(input, "input");
  if (residual) require(*residual, "residual");
  require(output, "output");
  if (is_same(output, input) || (residual && is_same(output, *residual)))
    fail("conv2d: the output must be a tensor of its own; got the input or the residual");

  const auto run_slab = [&](const std::vector<Tensor>& slabs) {
    const std::optional<Tensor> added = residual ? std::optional(slabs[1]) : std::nullopt;
    run(check(slabs.front(), added), on, slabs.back(), slabs.front(), added);
  };
  if ((is_too_large(input) || is_too_large(output)) && input.shape().size() == 4 &&
      run_in_slabs(residual ? std::vector{input, *residual, output} : std::vector{input, output},
                   run_slab))
    return;

  HostProgram program(on);
  program.place(conv::kInput, input, false);
  if (residual) program.place(conv::kResidual, *residual, false);
  program.place(conv::kOutput, output, true);
  remember(call, {on, call->is_empty() ? nullptr : executable.run(call, on, program)});
}

void ConvState::run(const Call& call, const ArrayView& output, const ArrayView& input,
                    const std::optional<ArrayView>& residual) {
  refuse_while_recording("a call on host arrays");
  const std::array<const ArrayView*, conv::kOutput + 1> arrays{
      &input, nullptr, nullptr, residual ? &*residual : nullptr, &output};
  remember(call, call->is_empty() ? Outcome{origin()} : executable.run(call, arrays));
}

StreamPlan ConvState::plan_stream(const Call& call, const Device& on) {
  constexpr int kBatchesAtOnce = 2;
  const bool has_batch_axis = call->input.size() == 4;
  const auto describe = [this, call, on] { return explain(*call, {on}, kBatchesAtOnce); };
  const auto on_host =
      call->is_empty() ? std::make_shared<schedule::Routine>(schedule::Routine{
                             .ports = call->ports(), .on_host = [](const auto& /*operands*/) {}})
                       : executable.routine_in_pieces(call, on, kBatchesAtOnce);
  if (!on_host) return executable.plan_stream(call, on, has_batch_axis, describe);
  on_host->has_batch_axis = has_batch_axis;
  return {on_host, describe};
}

// The layouts' forecasts are not worth working out for a call that nobody asks about.
Explanation ConvState::explain(const LayerSignature& call, const Outcome& outcome, int at_once) {
  const Device& on = engaged(outcome.device);
  if (call.is_empty()) return {on.info().id, {"none", ""}, "the batch is empty", {}};
  Explanation explanation =
      outcome.explanation ? *outcome.explanation : executable.explain(call, on, at_once);
  if (explanation.alternatives.empty())  // Binding a later size does not weigh them.
    explanation.alternatives = executable.explain(call, on, at_once).alternatives;
  explanation.devices = outcome.pick.forecasts;
  explanation.device_reason = outcome.pick.reason;

  const std::optional<conv::Pieces> pieces = pieces_for(on, call.problem, at_once);
  conv::Problem problem = pieces ? pieces->at(0).problem : call.problem;
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    problem.input_layout = problem.output_layout = layout;
    const std::vector<plan::Candidate> ranking = tuning::ranked(
        conv::Operation(problem).proposals(runtime_of(on).capabilities()), "", "", "");
    if (!ranking.empty())
      explanation.layouts.push_back({layout, ranking.front().predicted_seconds});
  }
  return explanation;
}

Explanation ConvState::explain_last() {
  std::unique_lock lock(mutex_);
  const Call call = last_call_;
  const Outcome outcome = last_outcome_;
  lock.unlock();
  if (!call) fail("conv2d: there is no last call to explain");
  return explain(*call, outcome);
}

}  // namespace sporkle::detail
