#include "api/conv_state.hpp"

#include <algorithm>
#include <utility>

#include "api/operands.hpp"
#include "api/piecewise.hpp"
#include "core/elements.hpp"
#include "core/error.hpp"
#include "ops/conv/operation.hpp"
#include "tune/shortlist.hpp"

namespace sporkle::detail {
namespace {

Explanation of_empty_batch(const Device& device) {
  return {device.info().id, {"none", ""}, "the batch is empty", {}};
}

std::optional<Array> copy_if_wide(const std::optional<ArrayView>& values) {
  if (!values || computed_dtype(*values) != DType::float64) return std::nullopt;
  return Array(*values, DType::float64);
}

// Adds what is not worth working out for a call that nobody asks about.
Explanation complete(ResidentConv::Account account, const Device& on, const schedule::Pick& pick) {
  auto& [problem, explanation] = account;
  explanation.devices = pick.forecasts;
  explanation.device_reason = pick.reason;
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    problem.input_layout = problem.output_layout = layout;
    const std::vector<plan::Candidate> ranking = tuning::ranked(
        conv::Operation(problem).proposals(runtime_of(on).capabilities()), "", "", "");
    if (!ranking.empty())
      explanation.layouts.push_back({layout, ranking.front().predicted_seconds});
  }
  return std::move(explanation);
}

}  // namespace

ConvState::ConvState(Device on, const ArrayView& weights, const std::optional<ArrayView>& bias,
                     Conv2dOptions given)
    : device(std::move(on)),
      automatic(Access::automatic(device)),
      options(std::move(given)),
      origin(automatic != nullptr ? automatic->open(automatic->registry().host()) : device, weights,
             bias, DType::float32, options.algorithm),
      wide_weights_(copy_if_wide(weights)),
      wide_bias_(copy_if_wide(bias)) {}

ResidentConv::OnHost ConvState::to_host() const {
  ResidentConv::OnHost host = origin.to_host();
  if (wide_weights_) host.weights = Array(wide_weights_->view());
  if (wide_bias_) host.bias = Array(wide_bias_->view());
  return host;
}

conv::Problem ConvState::problem(const conv::TensorType& input,
                                 const std::optional<conv::TensorType>& residual) const {
  conv::Request request{input, type_of(origin.weights()), type_of(origin.bias()), residual};
  request.weights.dtype = conv::weight_dtype(request.weights.dtype, input.dtype);
  if (request.bias) request.bias->dtype = conv::bias_dtype(input.dtype);
  return conv::validate_conv(request, options);
}

conv::Problem ConvState::problem(DType dtype, const ArrayView& input,
                                 const std::optional<ArrayView>& residual) const {
  const conv::TensorType type{input.shape(), dtype};
  if (!residual) return problem(type);
  const DType added = dtype == DType::float16 ? conv::job_dtype(residual->dtype()) : dtype;
  return problem(type, conv::TensorType{residual->shape(), added});
}

std::shared_ptr<const ConvState::Request> ConvState::request(
    const Tensor& input, const std::optional<Tensor>& residual) {
  std::unique_lock lock(mutex_);
  if (const Request* const last = last_request_.get();
      last != nullptr && input.shape() == last->input && input.dtype() == last->problem.dtype &&
      residual.has_value() == last->problem.has_residual &&
      (!residual || (residual->shape() == last->output && residual->dtype() == input.dtype()))) {
    return last_request_;
  }
  lock.unlock();
  const conv::Problem valid = problem(type_of(input), type_of(residual));
  const auto made = std::make_shared<const Request>(
      input.shape(), valid, conv::output_shape(valid, input.shape().size()));
  lock.lock();
  return last_request_ = made;
}

ResidentConv* ConvState::find(const Device& target, DType dtype) {
  if (origin.serves(target, dtype)) return &origin;
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      copies_, [&](const ResidentConv& copy) { return copy.serves(target, dtype); });
  return found != copies_.end() ? &*found : nullptr;
}

ResidentConv& ConvState::on(const Device& target, DType dtype) {
  if (ResidentConv* const resident = find(target, dtype)) return *resident;
  const std::scoped_lock copying(copying_mutex_);
  if (ResidentConv* const resident = find(target, dtype)) return *resident;
  const ResidentConv::OnHost host = to_host();
  std::list<ResidentConv> copy;
  copy.emplace_back(target, host.weights, host.bias_view(), dtype, options.algorithm);
  const std::scoped_lock lock(mutex_);
  copies_.splice(copies_.end(), copy);
  return copies_.back();
}

ResidentConv& ConvState::beside(const Tensor& input) {
  if (automatic == nullptr) return on(origin.device(), input.dtype());
  if (ResidentConv* const resident = find(input.device(), input.dtype())) return *resident;
  const bool is_ours = std::ranges::count(automatic->open_devices(), input.device()) > 0;
  return on(is_ours ? input.device() : Access::fixed(device), input.dtype());
}

schedule::Chooser::Holds ConvState::holds() {
  return [this](const hal::Adapter& adapter) {
    const std::scoped_lock lock(mutex_);
    return adapter.capabilities.is_host ||
           std::ranges::any_of(copies_, [&](const ResidentConv& copy) {
             return copy.device().info().id == adapter.info.id;
           });
  };
}

std::shared_ptr<schedule::Job> ConvState::job_for(const conv::Problem& problem) {
  const std::scoped_lock lock(jobs_mutex_);
  return jobs_.find_or_make(problem, [&] {
    return automatic->chooser().job(std::make_unique<conv::Operation>(problem), options.algorithm,
                                    schedule::Weights::kept);
  });
}

void ConvState::remember(Call call) {
  const std::scoped_lock lock(mutex_);
  last_call_ = std::move(call);
}

void ConvState::run(ResidentConv& resident, const conv::Problem& problem, const Tensor& output,
                    const Tensor& input, const std::optional<Tensor>& residual,
                    schedule::Pick pick) {
  remember({resident.run(problem, output, input, residual), std::move(pick), resident.device()});
}

void ConvState::run_from_host(const conv::Problem& problem, const ArrayView& output,
                              const ArrayView& input, const std::optional<ArrayView>& residual) {
  refuse_while_recording("a call on host arrays");
  const auto call = [&](const Device& target, schedule::Pick pick) {
    run_from_host_on(target, problem, output, input, residual, std::move(pick));
  };
  if (automatic == nullptr || problem.outputs() == 0) {
    call(origin.device(), {});
  } else {
    automatic->run(*job_for(problem), holds(), call);
  }
}

void ConvState::run_from_host_on(const Device& target, const conv::Problem& problem,
                                 const ArrayView& output, const ArrayView& input,
                                 const std::optional<ArrayView>& residual, schedule::Pick pick) {
  const std::optional<conv::Pieces> pieces = pieces_for(target, problem);
  if (!pieces) {
    compute_into(target, output, [&](const Tensor& result) {
      run(on(target, problem.dtype), problem, result, lend(target, input, problem.dtype),
          lend(target, residual, problem.dtype), std::move(pick));
    });
    return;
  }
  auto account = std::make_shared<ResidentConv::Account>(account_for(target, problem, pieces));
  const ResidentConv::OnHost host = to_host();
  run_in_pieces(target, {problem, "conv2d", options.algorithm}, *pieces,
                {input, host.weights, host.bias_view(), residual}, output);
  remember({std::move(account), std::move(pick), target});
}

StreamPlan ConvState::plan_stream(const Device& target, const Shape& shape, DType dtype) {
  const conv::Problem valid = problem(conv::TensorType{shape, dtype});
  const Shape output_shape = conv::output_shape(valid, shape.size());
  const auto routine = std::make_shared<schedule::Routine>();
  routine->ports = {{conv::kInput, hal::Memory::upload, shape, dtype},
                    {conv::kOutput, hal::Memory::download, output_shape, dtype}};
  routine->has_batch_axis = shape.size() == 4;
  if (valid.outputs() == 0) {
    routine->on_host = [](const plan::Operands& /*operands*/) {};
    return {routine, of_empty_batch(target)};
  }

  routine->flops = conv::Operation(valid).flops();
  constexpr int kBatchesAtOnce = 2;
  if (const std::optional<conv::Pieces> pieces = pieces_for(target, valid, kBatchesAtOnce)) {
    const auto host = std::make_shared<ResidentConv::OnHost>(to_host());
    routine->on_host = [=, this](const plan::Operands& operands) {
      run_in_pieces(
          target, {valid, "conv2d", options.algorithm}, *pieces,
          {{operands[conv::kInput]->mapping(), dtype, shape}, host->weights, host->bias_view()},
          {operands[conv::kOutput]->mapping(), dtype, output_shape});
    };
    return {routine, complete(account_for(target, valid, pieces), target, {})};
  }
  ResidentConv& resident = on(target, dtype);
  const ResidentConv::Planned planned = resident.plan_for(valid);
  routine->plan = planned.plan;
  routine->resident = buffers_of(resident.tensors());
  return {routine, complete(*planned.account, target, {})};
}

ResidentConv::Account ConvState::account_for(const Device& target, const conv::Problem& whole,
                                             const std::optional<conv::Pieces>& pieces) const {
  const conv::Problem problem = pieces ? pieces->at(0).problem : whole;
  Explanation explanation =
      Access::state(target).tuner.choose(conv::Operation(problem), options.algorithm).explanation;
  if (pieces) explanation.reason += fmt::format(", for the first of {} pieces", pieces->count());
  return {problem, std::move(explanation)};
}

Explanation ConvState::explain(const Device& target, const conv::Problem& problem,
                               const schedule::Pick& pick) const {
  if (problem.outputs() == 0) return of_empty_batch(target);
  return complete(account_for(target, problem, pieces_for(target, problem)), target, pick);
}

Explanation ConvState::explain_last() {
  std::unique_lock lock(mutex_);
  const Call call = last_call_;
  lock.unlock();
  if (!call.device) fail("conv2d: there is no last call to explain");
  return call.account ? complete(*call.account, *call.device, call.pick)
                      : of_empty_batch(*call.device);
}

}  // namespace sporkle::detail
