// A batch of matrix products, as its kernels see it:
//
//   output[i][j] = activation(scale * a[i][j] * b[i][j] + bias)
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/math.hpp"
#include "plan/recipe.hpp"
#include "sporkle/activation.hpp"
#include "sporkle/types.hpp"

namespace sporkle::matmul {

// These are a convolution's slots too.
constexpr plan::Slot kA = 0;
constexpr plan::Slot kB = 1;
constexpr plan::Slot kBias = 2;
constexpr plan::Slot kOutput = 4;

/// Where an operand's elements lie, counted in elements from the start of its binding. No stride is
/// negative.
struct Strides {
  std::array<std::int64_t, 2> batch{};  ///< Zero broadcasts.
  std::int64_t leading = 0;             ///< From row to row or, if transposed, column to column.
  bool is_transposed = false;           ///< A column's elements are neighbours, and not a row's.

  /// For matrices that follow one another, with `inner` along the second batch axis.
  static Strides dense(std::int64_t inner, std::int64_t rows, std::int64_t columns,
                       bool is_transposed) {
    return {
        {inner * rows * columns, rows * columns}, is_transposed ? rows : columns, is_transposed};
  }

  [[nodiscard]] std::int64_t row() const { return is_transposed ? 1 : leading; }
  [[nodiscard]] std::int64_t column() const { return is_transposed ? leading : 1; }
  bool operator==(const Strides&) const = default;
};

/// `a` is M by K, and `b` is K by N. Every extent is at least 1.
struct Problem {
  std::array<std::int64_t, 2> batch{1, 1};
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  Strides a{};
  Strides b{};
  /// The output is dense: [batch 0][batch 1][M][N] or, with this, [batch 0][M][batch 1][N], which
  /// is how attention joins its heads.
  bool interleaves_output = false;

  DType dtype = DType::float32;    ///< Of `a` and the output.
  DType b_dtype = DType::float32;  ///< It is float64 if and only if `dtype` is, as is the bias's.
  std::optional<DType> bias_dtype{};  ///< The bias has a value for each column.
  float scale = 1;
  Activation activation{};
  Precision precision = Precision::strict;

  bool operator==(const Problem&) const = default;

  [[nodiscard]] std::int64_t products() const { return batch[0] * batch[1]; }
  [[nodiscard]] std::int64_t outputs() const { return products() * m * n; }

  [[nodiscard]] bool has_few_long_sums() const { return outputs() <= 1024 && k >= 8192; }
  /// Whether it is large, and yet uses each element of B only a few times.
  [[nodiscard]] bool is_thin() const { return has_few_long_sums() || (m <= 4 && n * k >= 65536); }
  /// Whether so many rows share a single B that packing it, and compiling for its shape, would pay.
  [[nodiscard]] bool repays_packing() const {
    const bool is_large = as_double(m) * as_double(n) * as_double(k) > 0x1p24;
    return (m >= 1024 || (m > 16 && is_large)) && !is_thin();
  }

  /// Whether matrix units would read a dense B as it lies sooner than it could be packed and read.
  [[nodiscard]] bool suits_matrix_units_in_place() const {
    return dtype == DType::float16 && b_dtype == DType::float16 && m <= 2048 && !a.is_transposed &&
           (n | k) % 8 == 0;
  }

  /// What stays the same as the sizes change. It is no problem that could run. Thin products need
  /// other kernels than the rest, so they have a form of their own.
  [[nodiscard]] Problem form() const {
    Problem form = *this;
    form.batch = {};
    form.m = is_thin() ? 1 : 0;
    form.n = has_few_long_sums() ? 1 : 0;
    form.k = 0;
    form.a = {.is_transposed = a.is_transposed};
    form.b = {.is_transposed = b.is_transposed};
    return form;
  }

  /// The elements from the first to the last of an operand whose matrices have this shape.
  [[nodiscard]] std::int64_t reach(const Strides& operand, std::int64_t rows,
                                   std::int64_t columns) const {
    return start(operand, products() - 1) + ((rows - 1) * operand.row()) +
           ((columns - 1) * operand.column()) + 1;
  }

  /// Of the operands and the output, were none broadcast.
  [[nodiscard]] double bytes() const {
    return as_double(products()) *
           ((as_double(m) * as_double(k + n) * static_cast<double>(size_of(dtype))) +
            (as_double(k) * as_double(n) * static_cast<double>(size_of(b_dtype))));
  }

  [[nodiscard]] Strides output() const {
    return {.batch = {batch[1] * m * n, interleaves_output ? n : m * n},
            .leading = interleaves_output ? batch[1] * n : n};
  }

  /// Where a matrix begins. Products count through the second batch axis first.
  [[nodiscard]] std::int64_t start(const Strides& operand, std::int64_t product) const {
    return (product / batch[1] * operand.batch[0]) + (product % batch[1] * operand.batch[1]);
  }
};

}  // namespace sporkle::matmul
