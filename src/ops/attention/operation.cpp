#include "ops/attention/operation.hpp"

#include <algorithm>
#include <cmath>

#include "ops/attention/algorithms.hpp"
#include "ops/attention/reference.hpp"

namespace sporkle::attention {
namespace {

constexpr std::array<std::int64_t, kBatchAxes> kBatchPeriods{2, 2, 3};
constexpr std::int64_t kQueryPeriod = 13;

const std::vector<Algorithm>& all_algorithms() {
  static const std::vector<Algorithm> kAll{
      cpu_tiled(),        cpu_streaming(),        gpu_tiled(),         gpu_streaming(),
      gpu_matrix_tiled(), gpu_matrix_registers(), portable_streaming()};
  return kAll;
}

std::string spell(const Mask& mask) {
  switch (mask.kind) {
    case Mask::Kind::bias:
      return fmt::format(" bias={}", to_string(mask.dtype));
    case Mask::Kind::penalty:
      return fmt::format(" penalty={},{}", mask.fill, mask.hides_if);
    case Mask::Kind::replacement:
      return fmt::format(" replacement={},{}", mask.fill, mask.hides_if);
    case Mask::Kind::window:
      return fmt::format(" window={},{},{}", mask.fill, mask.before, mask.after);
    default:
      return "";
  }
}

}  // namespace

Operation::Operation(const Problem& problem, std::string_view name)
    : AlgorithmicOperation(problem, all_algorithms()), name_(name) {}

// Random integers are truncated, so about a third of a mask's bytes are zero.
std::vector<std::optional<plan::Operand>> Operation::operands() const {
  using Role = plan::Operand::Role;
  constexpr std::array<std::string_view, kOutput + 1> kNames{
      "queries", "keys", "values", "first mask", "second mask", "third mask", "output"};
  const Problem& p = problem();
  std::vector<std::optional<plan::Operand>> operands(kOutput + 1);
  for (plan::Slot slot = 0; slot <= kOutput; ++slot) {
    if (!p.has(slot)) continue;
    plan::Operand own{kNames.at(slot), slot == kOutput ? Role::output : Role::input,
                      Shape{p.reach(slot)}, p.dtype_of(slot)};
    if (own.dtype == DType::boolean) {
      own.dtype = DType::uint8;
      own.deviation = 2;
    }
    if (own.dtype == DType::int32) own.deviation = static_cast<float>(p.keys);
    if (slot == kQueries) {
      own.deviation =
          std::clamp(1 / (std::abs(p.scale) * std::sqrt(static_cast<float>(p.depth))), 1e-3F, 1e3F);
    }
    operands[slot] = std::move(own);
  }
  return operands;
}

std::string Operation::key() const {
  const Problem& p = problem();
  std::string text = fmt::format(
      "attention batch={} queries={} keys={} depth={},{} {} keys={} scale={} guard={} "
      "alignment={} {}",
      fmt::join(p.batch, "x"), p.queries, p.keys, p.depth, p.value_depth, to_string(p.dtype),
      to_string(p.key_dtype), p.scale, static_cast<int>(p.guard), p.alignment,
      to_string(p.precision));
  for (const Mask& mask : p.masks) text += spell(mask);
  for (plan::Slot slot = 0; slot <= kOutput; ++slot) {
    const auto& [offset, batch, row, column] = p.strides.at(slot);
    if (p.has(slot))
      text += fmt::format(" {}+{},{},{}", offset, fmt::join(batch, ","), row, column);
  }
  return text;
}

std::string Operation::form() const {
  return Operation(problem().form()).key();
}

plan::Extents Operation::extents() const {
  return {problem().heads(), problem().queries, problem().keys, 1};
}

// With less work it comes to be a decoder's step, whose cache alone grows.
std::unique_ptr<plan::Operation> Operation::scaled(double factor) const {
  constexpr std::int64_t kSeveralTiles = 331;  // Fewer keys would test no rescaling.
  Problem other = problem();
  const auto scale = [](std::int64_t& extent, double by) {
    extent = std::clamp<std::int64_t>(std::llround(as_double(extent) * by), 1, INT32_MAX);
  };
  // A step's cache grows a long way before its queries do.
  constexpr double kCacheGrowth = 64;
  const bool is_step = other.queries <= 16 && other.keys > other.queries;
  const double by_keys = is_step ? std::min(factor, std::sqrt(kCacheGrowth * factor))
                                 : std::max(std::sqrt(factor), 1.0);
  scale(other.queries, factor / by_keys);
  scale(other.keys, by_keys);
  other.keys = std::max(other.keys, std::min(problem().keys, kSeveralTiles));
  other.make_dense();
  return std::make_unique<Operation>(other, name_);
}

// One head with many queries, and a decoder's step for several.
std::vector<std::unique_ptr<plan::Operation>> Operation::specimens(double factor) const {
  std::vector<std::unique_ptr<plan::Operation>> all;
  const auto add = [&](std::int64_t along_each_batch_axis, std::int64_t queries) {
    Problem other = problem();
    other.batch.fill(along_each_batch_axis);
    other.queries = queries;
    other.keys = std::llround(331 * factor) | 1;
    // An axis of one place may have had a stride of zero, which would hide a wrong index.
    for (const plan::Slot slot : {kQueries, kKeys, kValues})
      other.strides.at(slot) = {.batch = {1, 1, 1}, .row = 1, .column = 1};
    other.make_dense();
    all.push_back(std::make_unique<Operation>(other, name_));
  };
  add(1, 261);
  add(2, 3);
  return all;
}

std::unique_ptr<plan::Operation> Operation::miniature() const {
  Problem small = problem();
  for (std::size_t axis = 0; axis < kBatchAxes; ++axis)
    small.batch.at(axis) = plan::shortened(small.batch.at(axis), kBatchPeriods.at(axis));
  small.queries = plan::shortened(small.queries, kQueryPeriod);
  small.make_dense();
  return std::make_unique<Operation>(small, name_);
}

plan::Repetition Operation::repetition(plan::Slot slot) const {
  const Problem& p = problem();
  const Strides& own = p.strides.at(slot);
  const auto [down, across] = p.matrix_of(slot);
  plan::Repetition repetition{.axes = {}, .origin = own.offset};
  for (std::size_t axis = 0; axis < kBatchAxes; ++axis) {
    repetition.axes.push_back({.extent = p.batch.at(axis),
                               .stride = own.batch.at(axis),
                               .period = kBatchPeriods.at(axis)});
  }
  const bool is_by_key = slot == kKeys || slot == kValues;
  repetition.axes.push_back(
      {.extent = down, .stride = own.row, .period = is_by_key ? 0 : kQueryPeriod});
  repetition.axes.push_back({.extent = across, .stride = own.column});
  return repetition;
}

double Operation::flops() const {
  const Problem& p = problem();
  return 2 * as_double(p.rows()) * as_double(p.keys) * as_double(p.depth + p.value_depth);
}

Check Operation::check(plan::Values values, ThreadPool& threads) const {
  return check_against_reference(problem(), values, threads);
}

}  // namespace sporkle::attention
