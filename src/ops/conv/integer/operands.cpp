#include <bit>
#include <cmath>

#include "ops/conv/integer/integer.hpp"

namespace sporkle::conv {
namespace {

using linalg::Requantisation;

constexpr float kCodeDeviation = 60;

Array factors_from(const Array& normals, float sum_deviation) {
  constexpr float kResultDeviation = 30;
  Array factors(normals.shape(), DType::int32);
  const std::int64_t columns = normals.size() / Requantisation::kRows;
  const float* normal = normals.values<float>().data();
  for (std::int64_t index = 0; std::int32_t& word : factors.values<std::int32_t>()) {
    const std::int64_t row = index++ / columns;
    const float x = *normal++;
    const float real = kResultDeviation *
                       (row == Requantisation::kScales ? std::exp(x / 4) / sum_deviation : x / 2);
    word = row == Requantisation::kOffsets ? static_cast<std::int32_t>(x * sum_deviation / 2)
                                           : std::bit_cast<std::int32_t>(real);
  }
  return factors;
}

Array levels_for(const Requantisation& form) {
  const auto middle = [](DType dtype) { return dtype == DType::uint8 ? 128.0F : 0.0F; };
  const auto list = std::bit_cast<Requantisation::Levels::List>(
      Requantisation::Levels{.first_least = -50,
                             .first_most = 70,
                             .step = 0.873F,
                             .residual_step = 0.317F,
                             .residual_zero = middle(form.residual) + 11,
                             .least = -60,
                             .most = 55,
                             .zero = middle(form.output) - 3});
  return Array(ArrayView(list.data(), DType::float32, {std::ssize(list)}));
}

}  // namespace

std::vector<std::optional<plan::Operand>> integer_operands(const Problem& p) {
  using enum plan::Operand::Role;
  const Requantisation& form = engaged(p.integers);
  const float sum_deviation =
      kCodeDeviation * kCodeDeviation * std::sqrt(static_cast<float>(p.terms()));
  std::vector<std::optional<plan::Operand>> operands(kOperand + 1);
  operands[kInput] = {"input", input, p.stored_shape(kInput), form.input, kCodeDeviation};
  operands[kWeights] = {"weights", weights, Shape{p.filters, p.y.kernel, p.x.kernel, p.channels},
                        DType::int8, kCodeDeviation};
  operands[kBias] = {
      .name = "factors",
      .role = weights,
      .shape = {Requantisation::kRows, p.filters},
      .dtype = DType::int32,
      .from_normals = [=](const Array& normals) { return factors_from(normals, sum_deviation); }};
  if (p.has_residual)
    operands[kResidual] = {"residual", input, p.stored_shape(kResidual), form.residual,
                           kCodeDeviation};
  operands[kOutput] = {"output", output, p.stored_shape(kOutput), form.output};
  operands[kOperand] = {
      .name = "levels",
      .role = input,
      .shape = {Requantisation::Levels::kCount},
      .dtype = DType::float32,
      .from_normals = [form](const Array& /*normals*/) { return levels_for(form); }};
  return operands;
}

}  // namespace sporkle::conv
