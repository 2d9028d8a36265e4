#include "ops/matmul/cpu/block.hpp"

#include <algorithm>

#include "core/elements.hpp"
#include "core/math.hpp"

namespace sporkle::matmul {
namespace {

Submatrix part_of(const void* operand, DType dtype, const Strides& strides, std::int64_t start,
                  Range rows, Range columns) {
  const std::int64_t first =
      start + (rows.first * strides.row()) + (columns.first * strides.column());
  return {
      static_cast<const std::byte*>(operand) + (static_cast<std::size_t>(first) * size_of(dtype)),
      dtype, strides, rows.count, columns.count};
}

}  // namespace

std::int64_t BlockGrid::count(const Problem& problem) const {
  return problem.products() * ceil_div(problem.m, rows) * ceil_div(problem.n, columns);
}

Block BlockGrid::at(const Problem& problem, std::int64_t index) const {
  const std::int64_t across = ceil_div(problem.n, columns);
  const std::int64_t down = ceil_div(problem.m, rows);
  const std::int64_t column = index % across * columns;
  const std::int64_t row = index / across % down * rows;
  return {index / across / down,
          {row, std::min(rows, problem.m - row)},
          {column, std::min(columns, problem.n - column)}};
}

Submatrix Submatrix::of_a(const Problem& p, const hal::NativeKernel::Buffers& buffers,
                          const Block& block, Range terms) {
  return part_of(buffers[kA], p.dtype, p.a, p.start(p.a, block.product), block.rows, terms);
}

Submatrix Submatrix::of_b(const Problem& p, const hal::NativeKernel::Buffers& buffers,
                          const Block& block, Range terms) {
  return part_of(buffers[kB], p.b_dtype, p.b, p.start(p.b, block.product), terms, block.columns);
}

void Submatrix::copy(const conv::SimdKernels& simd, float* to, std::int64_t pitch) const {
  simd.load({{1, rows, columns}, {0, strides.row(), strides.column()}, {0, pitch, 1}}, first, dtype,
            to);
}

Submatrix::Rows Submatrix::as_rows(const conv::SimdKernels& simd, float* spare,
                                   std::int64_t pitch) const {
  if (is_float_rows()) return {static_cast<const float*>(first), strides.leading};
  copy(simd, spare, pitch);
  return {spare, pitch};
}

void finish(const conv::SimdKernels& simd, const Problem& p,
            const hal::NativeKernel::Buffers& buffers, const Block& block, float* sums,
            std::int64_t pitch, float* spare) {
  const auto [first_column, columns] = block.columns;
  if (p.bias_dtype) {
    simd.load({{1, 1, columns}, {0, 0, 1}, {0, 0, 1}},
              element_at(buffers[kBias], *p.bias_dtype, first_column), *p.bias_dtype, spare);
  }
  const float scale = p.scale;
  for (std::int64_t row = 0; row < block.rows.count; ++row) {
    float* const values = sums + (row * pitch);
    if (scale != 1) {
      for (std::int64_t i = 0; i < columns; ++i) values[i] *= scale;
    }
    if (p.bias_dtype || p.activation.kind != Activation::Kind::none)
      simd.activate(values, p.bias_dtype ? spare : nullptr, columns, p.activation);
  }
  const Strides out = p.output();
  const std::int64_t first =
      p.start(out, block.product) + (block.rows.first * out.leading) + first_column;
  simd.store({{1, block.rows.count, columns}, {0, out.leading, 1}, {0, pitch, 1}}, sums,
             element_at(buffers[kOutput], p.dtype, first), p.dtype);
}

}  // namespace sporkle::matmul
