#include "sporkle/conv.hpp"

#include <map>
#include <mutex>

#include "api/operands.hpp"
#include "api/state.hpp"
#include "api/tune.hpp"
#include "core/elements.hpp"
#include "core/error.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/reference.hpp"

namespace sporkle {

using detail::type_of;

struct Conv2d::Impl {
  Impl(Device on, Tensor filters, std::optional<Tensor> offsets, Conv2dOptions settings)
      : device(std::move(on)),
        weights(std::move(filters)),
        bias(std::move(offsets)),
        options(std::move(settings)) {}

  [[nodiscard]] conv::Problem problem(const conv::TensorType& input,
                                      const std::optional<conv::TensorType>& residual) const {
    return conv::validate_conv({input, type_of(weights), type_of(bias), residual}, options);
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

  [[nodiscard]] tuning::Decision decide(const conv::Problem& problem) const {
    return detail::Access::state(device).tuner.choose(conv::Operation(problem), options.algorithm);
  }

  [[nodiscard]] const hal::Buffer* image_buffer(const std::optional<Tensor>& tensor,
                                                std::string_view name) const {
    if (const auto layout = tensor ? tensor->layout() : std::nullopt;
        layout && *layout != options.layout) {
      fail("conv2d: the {} must be in the layout {}; got a tensor in {}", name,
           to_string(options.layout), to_string(*layout));
    }
    return detail::buffer_of(tensor, device, "conv2d", name);
  }

  std::shared_ptr<plan::Plan> make_plan(const conv::Problem& problem,
                                        const plan::Operands& operands) {
    hal::Runtime& runtime = detail::runtime_of(device);
    plan::Recipe recipe =
        conv::Operation(problem).recipe(decide(problem).candidate, runtime.capabilities());
    std::weak_ptr<const hal::Buffer>& packing = packings[recipe.packing];
    const plan::Plan::Packed packed = packing.lock();
    auto plan = std::make_shared<plan::Plan>(runtime, std::move(recipe), packed);
    if (!packed) plan->pack(operands);
    packing = plan->packed();
    return plan;
  }

  void run(const conv::Problem& problem, const Tensor& output, const Tensor& input,
           const std::optional<Tensor>& residual) {
    const plan::Operands operands{
        image_buffer(input, "input"), detail::buffer_of(weights, device, "conv2d", "weights"),
        detail::buffer_of(bias, device, "conv2d", "bias"), image_buffer(residual, "residual"),
        image_buffer(output, "output")};
    if (operands[conv::kOutput] == operands[conv::kInput] ||
        operands[conv::kOutput] == operands[conv::kResidual]) {
      fail("conv2d: the output must be a tensor of its own; got the input or the residual");
    }
    if (problem.outputs() == 0) return;

    std::unique_lock lock(mutex);
    const auto plan = plans.find_or_make(problem, [&] { return make_plan(problem, operands); });
    lock.unlock();
    detail::Access::state(output).written = plan->run(operands);
  }

  Device device;
  Tensor weights;
  std::optional<Tensor> bias;
  Conv2dOptions options;

  std::mutex mutex;
  LruCache<conv::Problem, std::shared_ptr<plan::Plan>> plans{16};
  std::map<std::string, std::weak_ptr<const hal::Buffer>> packings;
};

Conv2d::Conv2d(const Device& device, const ArrayView& weights, const std::optional<ArrayView>& bias,
               const Conv2dOptions& options) {
  conv::validate_weights(type_of(weights), bias ? std::optional(type_of(*bias)) : std::nullopt,
                         options);
  impl_ = std::make_shared<Impl>(
      device, detail::upload(device, weights, storage_dtype(weights.dtype())),
      bias ? std::optional(detail::upload(device, *bias, DType::float32)) : std::nullopt, options);
}

Tensor Conv2d::operator()(const Tensor& input, const std::optional<Tensor>& residual) const {
  const conv::Problem problem = impl_->problem(type_of(input), type_of(residual));
  Tensor output = impl_->device.empty(conv::output_shape(problem, input.shape().size()),
                                      problem.dtype, problem.output_layout);
  impl_->run(problem, output, input, residual);
  return output;
}

void Conv2d::run_into(Tensor& output, const Tensor& input,
                      const std::optional<Tensor>& residual) const {
  const conv::Problem problem = impl_->problem(type_of(input), type_of(residual));
  conv::validate_like_output("conv2d", "output", type_of(output),
                             {conv::output_shape(problem, input.shape().size()), problem.dtype});
  impl_->run(problem, output, input, residual);
}

Array Conv2d::operator()(const ArrayView& input, const std::optional<ArrayView>& residual) const {
  const conv::Problem problem = impl_->problem(input, residual);
  const Device& device = impl_->device;
  const Shape shape = conv::output_shape(problem, input.shape().size());
  return detail::compute_array(device, shape, problem.dtype, [&](const Tensor& output) {
    impl_->run(problem, output, detail::lend(device, input, problem.dtype),
               detail::lend(device, residual, problem.dtype));
  });
}

Shape Conv2d::output_shape(const Shape& input_shape) const {
  return conv2d_output_shape(input_shape, impl_->weights.shape(), impl_->options);
}

Explanation Conv2d::explain(const Shape& input_shape, DType dtype) const {
  const conv::Problem problem =
      impl_->problem(conv::TensorType{input_shape, storage_dtype(dtype)}, std::nullopt);
  if (problem.outputs() > 0) return impl_->decide(problem).explanation;
  return {impl_->device.info().id, {"none", ""}, "the batch is empty", {}};
}

TuneResult Conv2d::tune(const Shape& input_shape, DType dtype, const TuneOptions& options) {
  const detail::TuneJob job{
      impl_->problem(conv::TensorType{input_shape, storage_dtype(dtype)}, std::nullopt),
      impl_->options.algorithm};
  if (job.problem.outputs() == 0) return {.choice = {"none", ""}, .complete = true};
  const TuneResult result = detail::tune_jobs(impl_->device, {&job, 1}, options).front();
  const std::scoped_lock lock(impl_->mutex);
  impl_->plans.erase(job.problem);
  return result;
}

Check Conv2d::check(const ArrayView& output, const ArrayView& input,
                    const std::optional<ArrayView>& residual) const {
  const conv::Problem problem = impl_->problem(input, residual);
  conv::validate_like_output("conv2d", "output", {output.shape(), problem.dtype},
                             {conv::output_shape(problem, input.shape().size()), problem.dtype});
  const Array weights = impl_->weights.read();
  const std::optional<Array> bias = impl_->bias ? std::optional(impl_->bias->read()) : std::nullopt;
  const std::optional<ArrayView> values[] = {
      input, weights.view(), bias ? std::optional(bias->view()) : std::nullopt, residual, output};
  return conv::check_against_reference(problem, values,
                                       detail::Access::state(impl_->device).host_threads());
}

Array conv2d(const Device& device, const ArrayView& input, const ArrayView& weights,
             const std::optional<ArrayView>& bias, const Conv2dOptions& options) {
  conv2d_output_shape(input.shape(), weights.shape(), options);  // Before anything is allocated.
  return Conv2d(device, weights, bias, options)(input);
}

Shape conv2d_output_shape(const Shape& input_shape, const Shape& weights_shape,
                          const Conv2dOptions& options) {
  return conv::output_shape(conv::validate_conv({{input_shape}, {weights_shape}}, options),
                            input_shape.size());
}

}  // namespace sporkle
