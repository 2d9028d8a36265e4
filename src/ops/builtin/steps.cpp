#include "ops/builtin/steps.hpp"

#include <limits>

#include "core/error.hpp"
#include "ops/builtin/host_rows.hpp"

namespace sporkle::builtin {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

}  // namespace

float Reduction::start() const {
  constexpr float kStarts[] = {0, 1, -kInfinity, kInfinity};
  return kStarts[static_cast<std::size_t>(combining)];
}

void require_loop_fits(const hal::Capabilities& device, std::int64_t trips) {
  constexpr std::int64_t kLoopsPerTrip = 8;
  if (trips > device.max_loop_iterations / kLoopsPerTrip)
    fail<DeviceError>("this software driver cuts loops short, and cannot take one of {}", trips);
}

NamedKernel::NamedKernel(Library& library, Named name, DType input, DType output, Trips trips)
    : library_(&library), name_(name), input_(input), output_(output), trips_(trips) {}

const Kernel& NamedKernel::get(const Frame& frame, Constants options, Constants loops) const {
  std::int64_t trips = 1;
  for (const auto& [name, count] : loops) trips *= count;
  require_loop_fits(library_->device(), trips);
  const bool is_for_host = library_->is_for_host();
  const auto define = [&](bool fixes_loops) {
    Definition definition = named_kernel(name_, is_for_host, input_, output_);
    if (is_for_host) return definition;
    definition.fixed.insert(options.begin(), options.end());
    if (fixes_loops) definition.fixed.insert(loops.begin(), loops.end());
    return definition;
  };
  if (!is_for_host && trips_ == Trips::free && frame.sizes() == plan::Sizes::constants)
    return library_->kernel(define(true));
  return usual_->get(*library_, [&] { return define(trips_ == Trips::fixed); });
}

const hal::Capabilities* NamedKernel::host_of_floats() const {
  const bool has_floats = input_ == DType::float32 && output_ == DType::float32;
  return has_floats && library_->is_for_host() ? &library_->device() : nullptr;
}

plan::Step PoolKernel::bind(Frame& frame, const Pooling& pooling, std::int64_t images,
                            std::int64_t channels, Operand input, Operand output,
                            linalg::Slice from, linalg::Slice to) const {
  const Window& x = pooling.x;
  const Window& y = pooling.y;
  const bool takes_largest = kind_ == Pooling::Kind::largest;
  const std::int64_t padding = kind_ == Pooling::Kind::mean_with_padding ? 1 : 0;
  const auto first = [&](const Window& axis) { return -padding * axis.pad_before; };
  const auto last = [&](const Window& axis) { return axis.input - 1 + (padding * axis.pad_after); };
  const Kernel& kernel = kernel_.get(frame, {{"takes_largest", takes_largest}},
                                     {{"kernel_x", x.kernel}, {"kernel_y", y.kernel}});
  return kernel.bind(
      frame,
      scalars_of(channels, from.offset, from.pitch_for(channels), to.offset, to.pitch_for(channels),
                 images, takes_largest, takes_largest ? -kInfinity : 0,  //
                 x.input, x.output, x.kernel, x.stride, x.dilation, x.pad_before, first(x), last(x),
                 y.input, y.output, y.kernel, y.stride, y.dilation, y.pad_before, first(y),
                 last(y)),
      std::array{input, output});
}

plan::Step ReduceKernel::bind(Frame& frame, const Middle& shape, std::int64_t parts, double divisor,
                              Operand input, Operand centres, Operand corrections,
                              Operand output) const {
  const std::array arrays{input, centres, corrections, output};
  const RowReduction by_rows{reduction_.combining, reduction_.term, shape, parts,
                             static_cast<float>(divisor)};
  if (const auto* const host = kernel_.host_of_floats(); host != nullptr && by_rows.applies())
    return by_rows.step(*host, arrays);
  const std::int64_t rows = ceil_div(shape.length, parts);
  const auto term = static_cast<int>(reduction_.term);
  const auto combining = static_cast<int>(reduction_.combining);
  return kernel_.get(frame, {{"term", term}, {"combining", combining}}, {{"rows", rows}})
      .bind(frame,
            scalars_of(shape.inner, shape.length, parts, rows, shape.outer, term, combining,
                       reduction_.start(), divisor),
            arrays);
}

plan::Step MomentsKernel::bind(Frame& frame, const Middle& shape, std::int64_t parts, Operand input,
                               Operand output) const {
  const std::int64_t rows = ceil_div(shape.length, parts);
  return kernel_.get(frame, {{"is_later", is_later_}}, {{"rows", rows}})
      .bind(frame, scalars_of(shape.inner, shape.length, parts, rows, shape.outer, is_later_),
            std::array{input, input, output});
}

plan::Step ResampleKernel::bind(Frame& frame, const Table& table, const Middle& shape,
                                Operand input, Operand output, linalg::Slice to) const {
  const std::array arrays{input, table.sources, table.weights, output};
  const RowResampling by_rows{table, shape};
  if (const auto* const host = kernel_.host_of_floats();
      host != nullptr && by_rows.applies() && to.pitch_for(1) == 1)
    return by_rows.step(*host, arrays);
  return kernel_.get(frame, {}, {{"taps", table.taps}})
      .bind(frame,
            scalars_of(shape.inner, to.offset, to.pitch_for(shape.inner), shape.length,
                       table.length, shape.outer, table.taps, table.fill),
            arrays);
}

}  // namespace sporkle::builtin
