#include "ops/builtin/steps.hpp"

#include <limits>
#include <memory>

#include "core/error.hpp"
#include "ops/builtin/host_chain.hpp"
#include "ops/builtin/strided.hpp"

namespace sporkle::builtin {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

class HostKernel final : public hal::NativeKernel {
 public:
  HostKernel(Precompiled kernel, std::uint32_t block) : kernel_(kernel), block_(block) {}

  void run(const Buffers& buffers, std::int64_t group, std::byte* /*scratch*/) const override {
    kernel_(buffers.data(), block_, group, nullptr);
  }

 private:
  Precompiled kernel_;
  std::uint32_t block_;
};

template <class... Numbers>
void append(std::vector<double>& scalars, Numbers... numbers) {
  (scalars.push_back(static_cast<double>(numbers)), ...);
}

}  // namespace

float Reduction::start() const {
  constexpr float kStarts[] = {0, 1, -kInfinity, kInfinity};
  return kStarts[static_cast<std::size_t>(combining)];
}

Definition Steps::named(Named kernel, Operand input, Operand output, std::int64_t trips,
                        decltype(Definition::fixed) fixed) const {
  constexpr std::int64_t kLoopsPerTrip = 8;
  const hal::Capabilities& device = library_.device();
  if (trips > device.max_loop_iterations / kLoopsPerTrip) {
    fail<DeviceError>("this software driver cuts loops short, and cannot take a window of {}",
                      trips);
  }
  const bool is_native = device.code == hal::Code::native;
  Definition definition = named_kernel(kernel, is_native, input.dtype == DType::float16,
                                       output.dtype == DType::float16);
  if (!is_native) definition.fixed = std::move(fixed);
  return definition;
}

// Every frame begins with the same words, so the first serves all the blocks.
plan::Step Steps::step_of(const Call& call, const std::vector<plan::Slot>& arrays) {
  const auto block = static_cast<std::uint32_t>(frame_.size() + call.block);
  frame_.insert(frame_.end(), call.frame.begin(), call.frame.end());
  plan::Step step{{}, {plan::kPacked}, call.groups, call.predicted_seconds, block};
  for (const std::size_t array : call.arrays) step.bindings.push_back(arrays.at(array));
  if (const auto* const glsl = std::get_if<hal::GlslSource>(&call.code)) {
    step.source = *glsl;
  } else {
    step.source = std::make_shared<HostKernel>(std::get<Precompiled>(call.code), block);
  }
  return step;
}

plan::Step Steps::map(const Chain& chain, const Shape& shape, std::vector<MapInput> inputs,
                      Strided output) {
  Shape joined = shape;
  join_axes(joined, inputs, output);
  if (library_.device().code == hal::Code::native && !chain.links.empty())
    return host_chain(library_, chain, joined, inputs, output);
  std::vector<plan::Slot> arrays;
  for (const MapInput& input : inputs) {
    if (const auto* const array = std::get_if<Strided>(&input)) arrays.push_back(array->slot);
  }
  arrays.push_back(output.slot);
  return step_of(call_chain(library_, chain, joined, inputs, output), arrays);
}

plan::Step Steps::pool(const Pooling& pooling, std::int64_t images, std::int64_t channels,
                       Operand input, Operand output) {
  const bool takes_largest = pooling.kind == Pooling::Kind::largest;
  const std::int64_t padding = pooling.kind == Pooling::Kind::mean_with_padding ? 1 : 0;
  std::vector<double> scalars;
  append(scalars, channels, images, takes_largest, takes_largest ? -kInfinity : 0);
  for (const Window& axis : {pooling.x, pooling.y}) {
    append(scalars, axis.input, axis.output, axis.kernel, axis.stride, axis.dilation,
           axis.pad_before, -padding * axis.pad_before,
           axis.input - 1 + (padding * axis.pad_after));
  }
  const Definition kernel = named(Named::pool, input, output, pooling.x.kernel * pooling.y.kernel,
                                  {{"takes_largest", takes_largest},
                                   {"kernel_x", pooling.x.kernel},
                                   {"kernel_y", pooling.y.kernel}});
  return step_of(library_.call(kernel, scalars), {input.slot, output.slot});
}

plan::Step Steps::reduce(const Reduction& reduction, const Middle& shape, std::int64_t parts,
                         Operand input, plan::Slot centres, plan::Slot corrections,
                         Operand output) {
  const std::int64_t rows = ceil_div(shape.length, parts);
  const auto term = static_cast<int>(reduction.term);
  const auto combining = static_cast<int>(reduction.combining);
  std::vector<double> scalars;
  append(scalars, shape.inner, shape.length, parts, rows, shape.outer, term, combining,
         reduction.start(), reduction.divisor);
  const Definition kernel = named(Named::reduce, input, output, rows,
                                  {{"rows", rows}, {"term", term}, {"combining", combining}});
  return step_of(library_.call(kernel, scalars), {input.slot, centres, corrections, output.slot});
}

plan::Step Steps::resample(const Table& table, const Middle& shape, Operand input, Operand output) {
  std::vector<double> scalars;
  append(scalars, shape.inner, shape.length, table.length, shape.outer, table.taps, table.fill);
  return step_of(
      library_.call(named(Named::resample, input, output, table.taps, {{"taps", table.taps}}),
                    scalars),
      {input.slot, table.sources, table.weights, output.slot});
}

}  // namespace sporkle::builtin
