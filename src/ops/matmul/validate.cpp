#include "ops/matmul/validate.hpp"

#include <algorithm>
#include <vector>

#include "core/error.hpp"
#include "core/shape.hpp"

namespace sporkle::matmul {
namespace {

// An operand as matrices, of which a vector is one. `outer` is M or N.
struct Matrices {
  Matrices(const Shape& shape, bool has_terms_last)
      : is_vector(shape.size() == 1),
        terms_last(is_vector || has_terms_last),
        batch(shape.begin(), shape.end() - (is_vector ? 1 : 2)),
        outer(is_vector ? 1 : shape[shape.size() - (terms_last ? 2 : 1)]),
        terms(shape[shape.size() - (terms_last ? 1 : 2)]) {}

  // Counted from the first of `rank` axes, to which it is padded.
  [[nodiscard]] std::int64_t batch_extent(std::size_t axis, std::size_t rank) const {
    return axis + batch.size() < rank ? 1 : batch[axis + batch.size() - rank];
  }

  [[nodiscard]] Shape expanded(Shape all, std::int64_t k) const {
    if (!is_vector) all.push_back(outer);
    all.insert(all.end() - (terms_last ? 0 : 1), k);
    return all;
  }

  bool is_vector;
  bool terms_last;
  Shape batch;
  std::int64_t outer;
  std::int64_t terms;
};

// Neighbouring batch axes along which the same operands vary.
struct BatchAxis {
  std::int64_t extent;
  bool in_a;
  bool in_b;
};

std::vector<BatchAxis> joined_axes(const Shape& batch, const Matrices& a, const Matrices& b) {
  std::vector<BatchAxis> axes;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const BatchAxis axis{batch[i], a.batch_extent(i, batch.size()) > 1,
                         b.batch_extent(i, batch.size()) > 1};
    if (axis.extent == 1) continue;
    if (!axes.empty() && axes.back().in_a == axis.in_a && axes.back().in_b == axis.in_b) {
      axes.back().extent *= axis.extent;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

// For at most two axes.
void lay_out(Problem& p, const std::vector<BatchAxis>& axes, const Matrices& a, const Matrices& b) {
  constexpr BatchAxis kAbsent{.extent = 1, .in_a = false, .in_b = false};
  const BatchAxis outer = axes.size() == 2 ? axes.front() : kAbsent;
  const BatchAxis inner = axes.empty() ? kAbsent : axes.back();
  const auto strides = [&](std::int64_t rows, std::int64_t columns, bool is_transposed,
                           bool BatchAxis::* varies) {
    Strides all = Strides::dense(inner.*varies ? inner.extent : 1, rows, columns, is_transposed);
    all.batch = {outer.*varies ? all.batch[0] : 0, inner.*varies ? all.batch[1] : 0};
    return all;
  };
  p.batch = {outer.extent, inner.extent};
  // A single long line is stored alike either way, and is read best along its length.
  const bool is_long = p.has_few_long_sums();
  p.a = strides(p.m, p.k, !a.terms_last && (!is_long || p.m != 1), &BatchAxis::in_a);
  p.b = strides(p.k, p.n, b.terms_last || (is_long && p.n == 1), &BatchAxis::in_b);
}

Shape broadcast_batches(const conv::Request& request, const Matrices& a, const Matrices& b) {
  Shape batch(std::max(a.batch.size(), b.batch.size()));
  for (std::size_t i = 0; i < batch.size(); ++i) {
    const std::int64_t left = a.batch_extent(i, batch.size());
    const std::int64_t right = b.batch_extent(i, batch.size());
    if (left != right && left != 1 && right != 1) {
      fail("gemm: the axes before the matrices must be equal or 1; got {} and {}",
           format_shape(request.input.shape), format_shape(request.weights.shape));
    }
    batch[i] = left == 1 ? right : left;
  }
  return batch;
}

[[noreturn]] void refuse_shapes(const conv::Request& request, const GemmOptions& options) {
  fail("gemm: a must be {} and b must be {}; got {} and {}",
       options.transpose_a ? "[K, M]" : "[M, K]", options.transpose_b ? "[N, K]" : "[K, N]",
       format_shape(request.input.shape), format_shape(request.weights.shape));
}

}  // namespace

Call validate(const conv::Request& request, const GemmOptions& options) {
  conv::validate_tensor("gemm", "matrix a", request.input);
  conv::validate_tensor("gemm", "matrix b", request.weights);
  if (request.input.shape.empty() || request.weights.shape.empty()) refuse_shapes(request, options);
  const Matrices a(request.input.shape, !options.transpose_a);
  const Matrices b(request.weights.shape, options.transpose_b);
  if (a.terms != b.terms) refuse_shapes(request, options);
  const Shape batch = broadcast_batches(request, a, b);
  conv::validate_bias("gemm", request.bias, b.outer);
  conv::validate_activation("gemm", options.activation);

  Call call{{batch, request.input.dtype},
            {.m = a.outer,
             .n = b.outer,
             .k = std::max<std::int64_t>(a.terms, 1),
             .dtype = request.input.dtype,
             .b_dtype = request.weights.dtype,
             .activation = options.activation,
             .precision = options.precision},
            {}};
  if (!a.is_vector) call.output.shape.push_back(a.outer);
  if (!b.is_vector) call.output.shape.push_back(b.outer);
  conv::validate_tensor("gemm", "output", call.output);
  conv::validate_dtypes("gemm", request);
  Problem& problem = call.problem;
  if (request.bias) problem.bias_dtype = request.bias->dtype;
  if (element_count(call.output.shape) == 0) return call;

  std::vector<BatchAxis> axes = joined_axes(batch, a, b);
  // Matrices that follow one another and share `b` are one tall matrix.
  if (!axes.empty() && !axes.back().in_b && a.terms_last &&
      axes.back().extent * problem.m <= conv::kMaxExtent) {
    problem.m *= axes.back().extent;
    axes.pop_back();
  }
  if (axes.size() > 2 || a.terms == 0) {
    call.expanded = {a.expanded(batch, problem.k), b.expanded(batch, problem.k)};
    problem.m = a.outer;
    axes.assign(1, {element_count(batch), true, true});
  }
  lay_out(problem, axes, a, b);
  return call;
}

}  // namespace sporkle::matmul
