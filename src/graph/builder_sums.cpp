// The part of Builder that combines many elements: convolutions, products, pools and reductions.
#include <cmath>
#include <limits>
#include <utility>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "graph/builder.hpp"
#include "graph/view.hpp"
#include "ops/conv/validate.hpp"

namespace sporkle::model {
namespace {

// What no elements combine to.
Word identity_of(const Reduce& reduce, DType dtype) {
  const float start = builtin::Reduction{reduce.combining}.start();
  if (is_float(dtype)) return word_of(reduce.divisor == 0 ? NAN : start);
  if (dtype == DType::boolean || std::isfinite(start)) return start > 0 ? 1 : 0;
  return visit_dtype(dtype, [&]<class T>(T) -> Word {
    if constexpr (std::is_integral_v<T>)
      return static_cast<Word>(start > 0 ? std::numeric_limits<T>::max()
                                         : std::numeric_limits<T>::min());
    return 0;
  });
}

}  // namespace

Dims Builder::convolved_shape(Id x, const Shape& kernel, const Dims& bias, Convolve& how) const {
  Dims result = shape(x);
  if (how.is_product) {
    result.back() = kernel.at(0);
    return result;
  }
  // GCC 14 destroys a member twice if a later one of a nested aggregate throws.
  conv::Request request;
  request.input.shape = hints_of(result);
  request.weights.shape = kernel;
  request.bias.emplace().shape = guard_values(bias);
  conv::validate_conv(request, how.options());
  guard_value(std::exchange(result[1], kernel[0]));
  for (std::size_t axis = 2; Window* const window : {&how.y, &how.x}) {
    window->input = result[axis];
    window->kernel = kernel[axis];
    const Dim padded = window->pad_before + window->input + window->pad_after;
    guard_within(padded, window->reach(), INT32_MAX);
    result[axis++] = window->output = ((padded - window->reach()) / window->stride) + 1;
  }
  return result;
}

Id Builder::convolve(Id codes, Id weights, ConvolveCodes how) {
  Shape kernel = hints_of(in_order(shape(weights), {0, 3, 1, 2}));
  kernel[1] = shape(codes)[how.geometry.filter_axis(rank(codes))].hint();
  const Dims result = convolved_shape(codes, kernel, {kernel[0]}, how.geometry);
  return emit(how, {codes, weights}, result, DType::int32);
}

Id Builder::convolve(Id x, Id weights, std::optional<Id> bias, Convolve how) {
  const Shape kernel = guard_values(shape(weights));
  const Dims filters{kernel.at(0)};
  const Dims result = convolved_shape(x, kernel, bias ? shape(*bias) : filters, how);
  if (std::vector<Id> parts = how.groups == 1 ? parts_of_large(weights, 0) : std::vector<Id>();
      !parts.empty()) {
    for (Dim first; Id& part : parts) {
      const Dim count = shape(part).front();
      part = convolve(x, part, bias ? std::optional(slice(*bias, 0, first, count)) : std::nullopt,
                      how);
      first = first + count;
    }
    return concat(parts, how.is_product ? result.size() - 1 : 1);
  }
  how.is_exact = is_exact_;
  const DType stored = leading_dtype({x, weights});
  std::vector inputs{x, weights, bias ? *bias : zeros(filters)};
  for (Id& input : inputs) input = in_precision_of(input, stored);
  return emit(how, inputs, result, stored);
}

Id Builder::multiply(Id a, Id b) {
  Dims result = shape(a);
  result.back() = shape(b).back();
  const DType stored = leading_dtype({a, b});
  // The folder multiplies numbers, and not expressions.
  if (stored == DType::float64 && is_known(a) && is_known(b)) {
    a = graph_.add(known(a));
    b = graph_.add(known(b));
  }
  return emit(Multiply{is_exact_}, {in_precision_of(a, stored), in_precision_of(b, stored)}, result,
              stored);
}

Id Builder::pool(Id x, const Pool& pool, DType result) {
  const Dims input = shape(x);
  return emit(pool, {x}, {input[0], input[1], pool.y.output, pool.x.output}, result);
}

Id Builder::reduce(Id x, const Reduce& reduce, const std::vector<Id>& centres) {
  Dims result = shape(x);
  for (const std::size_t axis : reduce.axes) result[axis] = 1;
  const DType wide = wide_dtype({x});
  if (product_of(shape(x)) == 0)
    return expand(graph_.add(Value::of({identity_of(reduce, wide)}, {}, wide)), result);
  if (wide != DType::float32) {
    const Id terms = reduction_terms(x, reduce.term, centres);
    Reduce plain = reduce;
    plain.term = Reduce::Term::plain;
    return is_known(terms) ? emit(plain, {terms}, result, wide)
                           : reduce_words(terms, plain, result);
  }
  std::vector<Id> inputs{x};
  inputs.insert(inputs.end(), centres.begin(), centres.end());
  return emit(reduce, inputs, result, wide);
}

Id Builder::mean(Id x, const Axes& axes, Reduce::Term term, const std::vector<Id>& centres) {
  // The sum of short integers would wrap.
  if (!is_float(dtype(x)) && size_of(dtype(x)) < 8)
    return cast(mean(cast(x, DType::int64), axes), dtype(x));
  return reduce(x, {.axes = axes, .term = term, .divisor = product_of(in_order(shape(x), axes))},
                centres);
}

}  // namespace sporkle::model
