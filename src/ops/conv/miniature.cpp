// How a convolution's operands repeat in a first-use check, and the miniature that then has all of
// its distinct outputs.
#include <algorithm>
#include <utility>
#include <vector>

#include "ops/conv/operation.hpp"

namespace sporkle::conv {
namespace {

constexpr std::int64_t kImagePeriod = 2;
constexpr std::int64_t kGroupPeriod = 7;
constexpr std::int64_t kFilterPeriod = 13;
constexpr std::int64_t kPixelPeriod = 5;  // In outputs, along either axis.
// Channels repeat only so that less is uploaded. Their periods differ, so that the products do not.
constexpr std::int64_t kInputChannelPeriod = 17;
constexpr std::int64_t kWeightChannelPeriod = 251;

using ShuffledSide = linalg::Shuffle::Side;

// The outputs that read the padding before the image, or are cropped.
std::int64_t lead_of(const Axis& axis, const ShuffledSide& side) {
  return std::max(ceil_div(std::max<std::int64_t>(axis.pad, 0), axis.stride),
                  ceil_div(side.before, side.block));
}

Axis shortened(Axis axis, const ShuffledSide& side) {
  const std::int64_t past_end = axis.source(axis.output - 1, axis.kernel - 1) - (axis.input - 1);
  const std::int64_t trail = std::max(ceil_div(std::max<std::int64_t>(past_end, 0), axis.stride),
                                      ceil_div(side.after, side.block));
  const std::int64_t output =
      plan::shortened(axis.output, kPixelPeriod, lead_of(axis, side), trail);
  axis.input -= (axis.output - output) * axis.stride;
  axis.output = output;
  return axis;
}

/// The filters as three axes. If a shuffle's phases cut across groups, none of them repeats.
struct FilterAxes {
  explicit FilterAxes(const Problem& p)
      : phases(p.shuffle.phases()),
        repeats(phases == 1 || p.groups == 1),
        groups(repeats ? p.groups : 1),
        channels(p.shuffled().channels / groups) {}

  /// For an array in which the filters are `stride` apart.
  [[nodiscard]] plan::Repetition with(std::int64_t stride,
                                      std::vector<plan::Repetition::Axis> others) const {
    others.insert(others.end(), {{groups, channels * stride, kGroupPeriod},
                                 {channels, stride, repeats ? kFilterPeriod : 0}});
    return {std::move(others)};
  }

  std::int64_t phases;
  bool repeats;
  std::int64_t groups;
  std::int64_t channels;  ///< Of one group and one phase.
};

plan::Repetition input_repetition(const Problem& p) {
  const auto [offset, strides] = p.places(kInput);
  return {{{p.batch, strides.batch, kImagePeriod},
           {p.groups, p.channels * strides.channels, kGroupPeriod},
           {p.channels, strides.channels, kInputChannelPeriod},
           {p.y.input, strides.height, kPixelPeriod * p.y.stride},
           {p.x.input, strides.width, kPixelPeriod * p.x.stride}},
          offset};
}

plan::Repetition weights_repetition(const Problem& p) {
  const FilterAxes filters(p);
  if (p.integers)
    return filters.with(p.terms(), {{p.taps(), p.channels}, {p.channels, 1, kWeightChannelPeriod}});
  const std::int64_t filter = p.weight_index(1, 0);
  const std::int64_t term = p.weight_index(0, 1);
  return filters.with(filter, {{filters.phases, p.shuffled().channels * filter},
                               {p.channels, p.taps() * term, kWeightChannelPeriod},
                               {p.taps(), term}});
}

plan::Repetition bias_repetition(const Problem& p) {
  const FilterAxes filters(p);
  const std::int64_t rows =
      p.integers ? std::int64_t{linalg::Requantisation::kRows} : 1 + p.tail.vectors;
  return filters.with(1, {{rows * filters.phases, p.shuffled().channels}});
}

// For the output, and for what the epilogue reads beside it.
plan::Repetition output_repetition(const Problem& p, plan::Slot slot) {
  const auto [offset, strides] = p.places(slot);
  const auto along = [](const Axis& axis, const ShuffledSide& side, std::int64_t stride) {
    return plan::Repetition::Axis{.extent = side.extent(axis.output),
                                  .stride = stride,
                                  .period = kPixelPeriod * side.block,
                                  .lead = (lead_of(axis, side) * side.block) - side.before};
  };
  plan::Repetition repetition =
      FilterAxes(p).with(strides.channels, {{p.batch, strides.batch, kImagePeriod},
                                            along(p.y, p.shuffle.y, strides.height),
                                            along(p.x, p.shuffle.x, strides.width)});
  repetition.origin = offset;
  return repetition;
}

}  // namespace

std::unique_ptr<plan::Operation> Operation::miniature() const {
  Problem small = problem();
  small.batch = plan::shortened(small.batch, kImagePeriod);
  if (const FilterAxes filters(small); filters.repeats) {
    small.groups = plan::shortened(small.groups, kGroupPeriod);
    small.filters = filters.phases * plan::shortened(filters.channels, kFilterPeriod);
  }
  small.y = shortened(small.y, small.shuffle.y);
  small.x = shortened(small.x, small.shuffle.x);
  return std::make_unique<Operation>(small, name_);
}

plan::Repetition Operation::repetition(plan::Slot slot) const {
  if (slot == kInput) return input_repetition(problem());
  if (slot == kWeights) return weights_repetition(problem());
  if (slot == kOperand && problem().integers) return {};
  return slot == kBias ? bias_repetition(problem()) : output_repetition(problem(), slot);
}

}  // namespace sporkle::conv
