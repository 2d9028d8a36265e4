#include "ops/conv/cpu/epilogue.hpp"

#include <algorithm>
#include <array>

#include "core/elements.hpp"
#include "ops/builtin/chain_function.hpp"

namespace sporkle::conv {
namespace {

// Calls `move(box, place in the slot's tensor, place among the sums)` for each phase of the shuffle
// that has sums here, without what is cropped.
template <class Move>
void for_each_phase(const Problem& problem, const Tile& tile, const SumBlock& sums, plan::Slot slot,
                    const Move& move) {
  const Places places = problem.places(slot);
  const ImageAxes image = problem.shuffled();
  const auto& [y, x] = problem.shuffle;
  ImageAxes steps = places.strides;
  steps.height *= y.block;
  steps.width *= x.block;
  for (std::int64_t done = 0, count = 0; done < sums.filters; done += count) {
    const std::int64_t phase = (sums.first_filter + done) / image.channels;
    const std::int64_t channel = (sums.first_filter + done) % image.channels;
    count = std::min(sums.filters - done, image.channels - channel);
    const std::int64_t top = (tile.y * y.block) + (phase / x.block) - y.before;
    const std::int64_t left = (tile.x * x.block) + (phase % x.block) - x.before;
    const Axis::Range rows = Axis{.input = image.height}.inside(top, y.block, tile.height);
    const Axis::Range columns = Axis{.input = image.width}.inside(left, x.block, tile.width);
    if (rows.count == 0 || columns.count == 0) continue;
    move(make_box(sums.layout, {1, count, rows.count, columns.count}, steps, sums.strides),
         places.at(tile.image, channel, top + (rows.first * y.block),
                   left + (columns.first * x.block)),
         Places{0, sums.strides}.at(0, done, rows.first, columns.first));
  }
}

// Gives each of `count` sums, from the `first` on, its filter's element of one of the tail's
// vectors. Those in the gaps get any.
void spread_vector(const SimdKernels& simd, const Problem& problem, const SumBlock& sums,
                   const void* vector, std::int64_t first, std::int64_t count, float* elements) {
  const DType dtype = problem.bias_dtype.value_or(DType::float32);
  const bool is_planar = sums.layout == Layout::nchw;
  const std::int64_t period = is_planar ? sums.strides.channels : sums.strides.width;
  for (std::int64_t done = 0, run = 0; done < count; done += run) {
    const std::int64_t within = (first + done) % period;
    run = std::min(count - done, period - within);
    if (is_planar) {
      const std::int64_t filter = std::min((first + done) / period, sums.filters - 1);
      std::fill_n(elements + done, run, load_float(vector, dtype, filter));
    } else if (within < sums.filters) {
      simd.load({{1, 1, std::min(run, sums.filters - within)}, {0, 0, 1}, {0, 0, 1}},
                element_at(vector, dtype, within), dtype, elements + done);
    }
  }
}

void apply_tail(const SimdKernels& simd, const Problem& problem, const SumBlock& sums,
                const void* bias, const float* operand) {
  constexpr std::int64_t kPiece = 1024;
  const Tail& tail = problem.tail;
  const std::int64_t piece = tail.vectors > 0 ? kPiece : sums.floats;
  std::array<std::array<float, kPiece>, Tail::kMostVectors> vectors;
  for (std::int64_t first = 0; first < sums.floats; first += piece) {
    const std::int64_t count = std::min(piece, sums.floats - first);
    for (std::int64_t row = 0; row < tail.vectors; ++row) {
      const void* const vector =
          element_at(bias, problem.bias_dtype.value_or(DType::float32),
                     ((1 + row) * problem.output().channels) + sums.first_filter);
      spread_vector(simd, problem, sums, vector, first, count,
                    vectors.at(static_cast<std::size_t>(row)).data());
    }
    const std::array<const float*, Tail::kArity> arguments{sums.values + first, operand + first,
                                                           vectors[0].data(), vectors[1].data()};
    tail.function->apply(simd.level, arguments, sums.values + first, count);
  }
}

}  // namespace

std::optional<Clamp> clamp_in_registers(const Problem& problem) {
  const std::int64_t channels = problem.output().channels;
  if (problem.dtype != DType::float32 || problem.tail.function || problem.shuffle.phases() > 1 ||
      (problem.has_residual &&
       problem.residual_slice.pitch_for(channels) != problem.output_slice.pitch_for(channels)))
    return {};
  switch (problem.activation.kind) {
    case Activation::Kind::none:
      return Clamp();
    case Activation::Kind::relu:
      return Clamp{.least = 0};
    case Activation::Kind::relu6:
      return Clamp{.least = 0, .most = 6};
    default:
      return {};
  }
}

void finish(const SimdKernels& simd, const Problem& problem, const Tile& tile, const SumBlock& sums,
            const hal::NativeKernel::Buffers& buffers, float* spare) {
  const DType dtype = problem.dtype;
  const auto load = [&](plan::Slot slot, const void* tensor) {
    for_each_phase(problem, tile, sums, slot,
                   [&](const Box& box, std::int64_t far, std::int64_t near) {
                     simd.load(box, element_at(tensor, dtype, far), dtype, spare + near);
                   });
  };
  if (problem.has_residual) {
    load(kResidual, buffers[kResidual]);
    simd.activate(sums.values, spare, sums.floats, problem.activation);
  } else if (problem.activation.kind != Activation::Kind::none) {
    simd.activate(sums.values, nullptr, sums.floats, problem.activation);
  }
  if (problem.tail.has_operand) load(kOperand, buffers[kOperandBinding]);
  if (problem.tail.function) apply_tail(simd, problem, sums, buffers[kBias], spare);
  for_each_phase(
      problem, tile, sums, kOutput, [&](const Box& box, std::int64_t far, std::int64_t near) {
        simd.store(box, sums.values + near, element_at(buffers[kOutput], dtype, far), dtype);
      });
}

}  // namespace sporkle::conv
