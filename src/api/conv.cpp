#include "sporkle/conv.hpp"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include "api/context_state.hpp"
#include "api/one_shot.hpp"
#include "api/operands.hpp"
#include "api/piecewise.hpp"
#include "api/resident_conv.hpp"
#include "api/tune.hpp"
#include "core/elements.hpp"
#include "core/error.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/reference.hpp"
#include "tune/shortlist.hpp"

namespace sporkle {

using detail::Access;
using detail::ResidentConv;
using detail::type_of;

namespace {

std::optional<ArrayView> view_of(const std::optional<Array>& array) {
  return array ? std::optional(array->view()) : std::nullopt;
}

std::optional<Array> read(const std::optional<Tensor>& tensor) {
  return tensor ? std::optional(tensor->read()) : std::nullopt;
}

Explanation of_empty_batch(const Device& device) {
  return {device.info().id, {"none", ""}, "the batch is empty", {}};
}

}  // namespace

struct Conv2d::Impl {
  using Job = std::shared_ptr<schedule::Job>;

  // With "auto" the weights wait on the CPU, and go to each other device when it first needs them.
  Impl(Device on, const ArrayView& weights, const std::optional<ArrayView>& bias,
       Conv2dOptions given)
      : device(std::move(on)),
        automatic(Access::automatic(device)),
        options(std::move(given)),
        origin(automatic != nullptr ? automatic->open(automatic->registry().host()) : device,
               weights, bias, options.algorithm) {}

  [[nodiscard]] conv::Problem problem(const conv::TensorType& input,
                                      const std::optional<conv::TensorType>& residual) const {
    return conv::validate_conv({input, type_of(origin.weights()), type_of(origin.bias()), residual},
                               options);
  }

  // A host residual is converted to float32 if the input is, but never rounded to float16.
  [[nodiscard]] conv::Problem problem(const ArrayView& input,
                                      const std::optional<ArrayView>& residual) const {
    const conv::TensorType type = type_of(input);
    if (!residual) return problem(type, std::nullopt);
    const DType dtype =
        type.dtype == DType::float32 ? type.dtype : storage_dtype(residual->dtype());
    return problem(type, conv::TensorType{residual->shape(), dtype});
  }

  ResidentConv* find(const Device& target) {
    if (target == origin.device()) return &origin;
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find(copies, target, &ResidentConv::device);
    return found != copies.end() ? &*found : nullptr;
  }

  ResidentConv& on(const Device& target) {
    if (ResidentConv* const resident = find(target)) return *resident;
    const std::scoped_lock copying(copying_mutex);
    if (ResidentConv* const resident = find(target)) return *resident;
    std::list<ResidentConv> copy;
    copy.emplace_back(target, origin.weights().read(), view_of(read(origin.bias())),
                      options.algorithm);
    const std::scoped_lock lock(mutex);
    copies.splice(copies.end(), copy);
    return copies.back();
  }

  // With "auto", tensors are computed where they are.
  ResidentConv& beside(const Tensor& input) {
    if (automatic == nullptr) return origin;
    if (ResidentConv* const resident = find(input.device())) return *resident;
    const bool is_ours = std::ranges::count(automatic->open_devices(), input.device()) > 0;
    return on(is_ours ? input.device() : Access::fixed(device));
  }

  [[nodiscard]] schedule::Chooser::Holds holds() {
    return [this](const hal::Adapter& adapter) {
      const std::scoped_lock lock(mutex);
      return adapter.capabilities.is_host ||
             std::ranges::any_of(copies, [&](const ResidentConv& copy) {
               return copy.device().info().id == adapter.info.id;
             });
    };
  }

  Job job_for(const conv::Problem& problem) {
    const std::scoped_lock lock(jobs_mutex);
    return jobs.find_or_make(problem, [&] {
      return automatic->chooser().job(std::make_unique<conv::Operation>(problem), options.algorithm,
                                      schedule::Weights::kept);
    });
  }

  void run(ResidentConv& resident, const conv::Problem& problem, const Tensor& output,
           const Tensor& input, const std::optional<Tensor>& residual, schedule::Pick pick = {}) {
    auto account = resident.run(problem, output, input, residual);
    const std::scoped_lock lock(mutex);
    last = {std::move(account), std::move(pick), resident.device()};
  }

  Array run_in_pieces(const Device& on, const conv::Problem& problem, const conv::Pieces& pieces,
                      const Shape& shape, const ArrayView& input,
                      const std::optional<ArrayView>& residual, schedule::Pick pick) {
    auto account = std::make_shared<ResidentConv::Account>(account_for(on, problem));
    const std::optional<Array> bias = read(origin.bias());
    Array output = detail::run_in_pieces(on, {problem, "conv2d", options.algorithm}, pieces, shape,
                                         {input, origin.weights().read(), view_of(bias), residual});
    const std::scoped_lock lock(mutex);
    last = {std::move(account), std::move(pick), on};
    return output;
  }

  // For a host array, and of its first piece if it is cut.
  [[nodiscard]] ResidentConv::Account account_for(const Device& on,
                                                  const conv::Problem& whole) const {
    const std::optional<conv::Pieces> pieces = detail::pieces_for(on, whole);
    const conv::Problem problem = pieces ? pieces->at(0).problem : whole;
    Explanation explanation =
        Access::state(on).tuner.choose(conv::Operation(problem), options.algorithm).explanation;
    if (pieces) explanation.reason += fmt::format(", for the first of {} pieces", pieces->count());
    return {problem, std::move(explanation)};
  }

  // Adds what is not worth working out for a call that nobody asks about.
  static Explanation complete(ResidentConv::Account account, const Device& on,
                              const schedule::Pick& pick) {
    auto& [problem, explanation] = account;
    explanation.devices = pick.forecasts;
    explanation.device_reason = pick.reason;
    for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
      problem.input_layout = problem.output_layout = layout;
      const std::vector<plan::Candidate> ranking = tuning::ranked(
          conv::Operation(problem).proposals(detail::runtime_of(on).capabilities()), "", "", "");
      if (!ranking.empty())
        explanation.layouts.push_back({layout, ranking.front().predicted_seconds});
    }
    return std::move(explanation);
  }

  Device device;
  detail::ContextState* automatic;  // Null if the device was named.
  Conv2dOptions options;
  ResidentConv origin;

  std::mutex copying_mutex;
  std::mutex jobs_mutex;
  LruCache<conv::Problem, Job> jobs{16};

  std::mutex mutex;  // The chooser takes it, so nothing slow is done under it.
  std::list<ResidentConv> copies;
  struct Call {
    std::shared_ptr<const ResidentConv::Account> account;
    schedule::Pick pick;
    std::optional<Device> device;
  } last;
};

Conv2d::Conv2d(const Device& device, const ArrayView& weights, const std::optional<ArrayView>& bias,
               const Conv2dOptions& options) {
  conv::validate_weights(type_of(weights), bias ? std::optional(type_of(*bias)) : std::nullopt,
                         options);
  impl_ = std::make_shared<Impl>(device, weights, bias, options);
}

Tensor Conv2d::operator()(const Tensor& input, const std::optional<Tensor>& residual) const {
  const conv::Problem problem = impl_->problem(type_of(input), type_of(residual));
  ResidentConv& resident = impl_->beside(input);
  Tensor output = resident.device().empty(conv::output_shape(problem, input.shape().size()),
                                          problem.dtype, problem.output_layout);
  impl_->run(resident, problem, output, input, residual);
  return output;
}

void Conv2d::run_into(Tensor& output, const Tensor& input,
                      const std::optional<Tensor>& residual) const {
  const conv::Problem problem = impl_->problem(type_of(input), type_of(residual));
  conv::validate_like_output("conv2d", "output", type_of(output),
                             {conv::output_shape(problem, input.shape().size()), problem.dtype});
  impl_->run(impl_->beside(input), problem, output, input, residual);
}

Array Conv2d::operator()(const ArrayView& input, const std::optional<ArrayView>& residual) const {
  const conv::Problem problem = impl_->problem(input, residual);
  const Shape shape = conv::output_shape(problem, input.shape().size());
  const auto call = [&](const Device& device, schedule::Pick pick) {
    if (const auto pieces = detail::pieces_for(device, problem)) {
      return impl_->run_in_pieces(device, problem, *pieces, shape, input, residual,
                                  std::move(pick));
    }
    return detail::compute_array(device, shape, problem.dtype, [&](const Tensor& output) {
      impl_->run(impl_->on(device), problem, output, detail::lend(device, input, problem.dtype),
                 detail::lend(device, residual, problem.dtype), std::move(pick));
    });
  };
  if (impl_->automatic == nullptr || problem.outputs() == 0)
    return call(impl_->origin.device(), {});
  return impl_->automatic->run(*impl_->job_for(problem), impl_->holds(), call);
}

Shape Conv2d::output_shape(const Shape& input_shape) const {
  return conv2d_output_shape(input_shape, impl_->origin.weights().shape(), impl_->options);
}

Explanation Conv2d::explain(const Shape& input_shape, DType dtype) const {
  const conv::Problem problem =
      impl_->problem(conv::TensorType{input_shape, storage_dtype(dtype)}, std::nullopt);
  Device device = impl_->origin.device();
  if (problem.outputs() == 0) return of_empty_batch(device);
  schedule::Pick pick;
  if (detail::ContextState* const automatic = impl_->automatic) {
    automatic->chooser().home();  // Loads the drivers, so that every device is weighed.
    pick = automatic->chooser().choose(*impl_->job_for(problem), impl_->holds());
    device = automatic->open(*pick.adapter);
  }
  return Impl::complete(impl_->account_for(device, problem), device, pick);
}

Explanation Conv2d::explain_last() const {
  std::unique_lock lock(impl_->mutex);
  const Impl::Call call = impl_->last;
  lock.unlock();
  if (!call.device) fail("conv2d: there is no last call to explain");
  return call.account ? Impl::complete(*call.account, *call.device, call.pick)
                      : of_empty_batch(*call.device);
}

TuneResult Conv2d::tune(const Shape& input_shape, DType dtype, const TuneOptions& options) {
  const conv::Problem problem =
      impl_->problem(conv::TensorType{input_shape, storage_dtype(dtype)}, std::nullopt);
  if (problem.outputs() == 0) return {.choice = {"none", ""}, .complete = true};

  std::vector<detail::TuneJob> tunings;
  Impl::Job job;
  if (detail::ContextState* const automatic = impl_->automatic) {
    job = impl_->job_for(problem);
    for (const hal::Adapter* const adapter : automatic->chooser().likely_devices(*job)) {
      tunings.push_back({automatic->open(*adapter), problem, impl_->options.algorithm});
    }
  } else {
    tunings.push_back({impl_->device, problem, impl_->options.algorithm});
  }

  const TuneResult result = detail::tune_jobs(tunings, options).front();
  for (const detail::TuneJob& tuning : tunings) impl_->on(tuning.device).forget_plan(problem);
  if (job) impl_->automatic->chooser().forget(*job);
  return result;
}

Check Conv2d::check(const ArrayView& output, const ArrayView& input,
                    const std::optional<ArrayView>& residual) const {
  const conv::Problem problem = impl_->problem(input, residual);
  conv::validate_like_output("conv2d", "output", {output.shape(), problem.dtype},
                             {conv::output_shape(problem, input.shape().size()), problem.dtype});
  const ResidentConv& origin = impl_->origin;
  const Array weights = origin.weights().read();
  const std::optional<Array> bias = read(origin.bias());
  const std::optional<ArrayView> values[] = {input, weights.view(), view_of(bias), residual,
                                             output};
  return conv::check_against_reference(problem, values,
                                       Access::state(origin.device()).host_threads());
}

Array conv2d(const Device& device, const ArrayView& input, const ArrayView& weights,
             const std::optional<ArrayView>& bias, const Conv2dOptions& options) {
  const conv::Problem problem =
      conv::validate_conv(detail::request_of(input, weights, bias), options);
  const Shape shape = conv::output_shape(problem, input.shape().size());
  if (problem.outputs() == 0) return Array(shape, problem.dtype);
  return detail::OneShot{problem, "conv2d", options.algorithm}.run(device, shape,
                                                                   {input, weights, bias});
}

Shape conv2d_output_shape(const Shape& input_shape, const Shape& weights_shape,
                          const Conv2dOptions& options) {
  return conv::output_shape(conv::validate_conv({{input_shape}, {weights_shape}}, options),
                            input_shape.size());
}

}  // namespace sporkle
