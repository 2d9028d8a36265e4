#include "ops/conv/cpu/epilogue.hpp"

#include "core/elements.hpp"

namespace sporkle::conv {

std::optional<Clamp> clamp_in_registers(const Problem& problem) {
  if (problem.dtype != DType::float32) return {};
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
  const ImageAxes out = problem.output().strides(problem.output_layout);
  const std::int64_t first = (tile.image * out.batch) + (sums.first_filter * out.channels) +
                             (tile.y * out.height) + (tile.x * out.width);
  const Box box =
      make_box(sums.layout, {1, sums.filters, tile.height, tile.width}, out, sums.strides);
  const DType dtype = problem.dtype;

  if (problem.has_residual) {
    simd.load(box, element_at(buffers[kResidual], dtype, first), dtype, spare);
    simd.activate(sums.values, spare, sums.floats, problem.activation);
  } else if (problem.activation.kind != Activation::Kind::none) {
    simd.activate(sums.values, nullptr, sums.floats, problem.activation);
  }
  simd.store(box, sums.values, element_at(buffers[kOutput], dtype, first), dtype);
}

}  // namespace sporkle::conv
