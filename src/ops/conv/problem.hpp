// A convolution, validated once at the entrance.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "core/math.hpp"
#include "core/shape.hpp"
#include "ops/gemm/placement.hpp"
#include "ops/gemm/requantisation.hpp"
#include "plan/recipe.hpp"
#include "sporkle/conv_options.hpp"

namespace sporkle::builtin {
class ChainFunction;
}

namespace sporkle::conv {

constexpr plan::Slot kInput = 0;
constexpr plan::Slot kWeights = 1;
constexpr plan::Slot kBias = 2;
constexpr plan::Slot kResidual = 3;
constexpr plan::Slot kOutput = 4;
constexpr plan::Slot kOperand = 5;  ///< What a Tail reads, or an integer layer's levels.

/// Where a step that finishes sums finds kOperand among its bindings.
constexpr std::size_t kOperandBinding = 6;

/// Output position `o` and tap `t` read the input at `o * stride + t * dilation - pad`, and zero
/// outside it. The padded input is shorter than 2^31.
struct Axis {
  struct Range {
    std::int64_t first = 0;
    std::int64_t count = 0;
  };

  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad = 0;

  [[nodiscard]] std::int64_t source(std::int64_t position, std::int64_t tap) const {
    return (position * stride) + (tap * dilation) - pad;
  }
  [[nodiscard]] bool contains(std::int64_t position) const {
    return position >= 0 && position < input;
  }
  [[nodiscard]] bool reads_padding(std::int64_t first, std::int64_t outputs) const {
    return !contains(source(first, 0)) || !contains(source(first + outputs - 1, kernel - 1));
  }
  /// Which of `count` positions, `step` apart from `start` on, lie in the image. If none, {0, 0}.
  [[nodiscard]] Range inside(std::int64_t start, std::int64_t step, std::int64_t count) const {
    const std::int64_t first = start < 0 ? ceil_div(-start, step) : 0;
    const std::int64_t end = start < input ? std::min(ceil_div(input - start, step), count) : 0;
    return first < end ? Range{first, end - first} : Range();
  }
  [[nodiscard]] Range taps_inside(std::int64_t position) const {
    return reads_padding(position, 1) ? inside(source(position, 0), dilation, kernel)
                                      : Range{0, kernel};
  }
  [[nodiscard]] bool is_pointwise() const {
    return kernel == 1 && stride == 1 && pad == 0 && output == input;
  }

  bool operator==(const Axis&) const = default;
};

/// Elementwise work after the activation.
struct Tail {
  static constexpr std::int64_t kMostVectors = 2;
  static constexpr std::size_t kArity = 2 + kMostVectors;

  /// Takes the activation's result, the element of kOperand, and then the vectors' elements.
  std::shared_ptr<const builtin::ChainFunction> function{};
  bool has_operand = false;  ///< It has the output's shape and dtype.
  std::int64_t vectors = 0;  ///< So many more numbers for each filter, in rows after the bias.

  bool operator==(const Tail&) const = default;
};

/// Where the elements of a batch of images are.
struct Places {
  std::int64_t offset;
  ImageAxes strides;

  [[nodiscard]] std::int64_t at(std::int64_t image, std::int64_t channel, std::int64_t y,
                                std::int64_t x) const {
    return offset + (image * strides.batch) + (channel * strides.channels) + (y * strides.height) +
           (x * strides.width);
  }
};

/// Every extent is at least 1, except that the batch may be empty.
struct Problem {
  std::int64_t batch = 1;
  std::int64_t groups = 1;
  std::int64_t channels = 1;  ///< Per group.
  std::int64_t filters = 1;   ///< Per group.
  Axis y{};
  Axis x{};

  Layout input_layout = Layout::nchw;
  Layout output_layout = Layout::nchw;
  bool weights_transposed = false;  ///< Stored as [term][filter], like a matrix product's B.

  DType dtype = DType::float32;  ///< Of the input, the residual and the output.
  DType weight_dtype =
      DType::float32;  ///< It is float64 if and only if `dtype` is, as is the bias's.
  std::optional<DType> bias_dtype{};
  bool has_residual = false;
  Activation activation{};
  Precision precision = Precision::strict;
  bool is_exact = false;  ///< It sums whole numbers, and must not transform them.

  // What a model fuses into a layer of float32 or float16. Every configuration of every algorithm
  // honours these, so tuning results do not depend on them. Only NHWC has slices or is shuffled.
  linalg::Slice input_slice{};
  linalg::Slice residual_slice{};
  linalg::Slice operand_slice{};
  linalg::Slice output_slice{};
  linalg::Shuffle shuffle{};  ///< The residual and the operand are as the shuffled output is.
  Tail tail{};

  /// Of an integer layer, whose `dtype` is int8. It has one group, dense NHWC tensors, and weights
  /// as [filter][tap][channel]. Its factors are kBias and its levels kOperand.
  std::optional<linalg::Requantisation> integers{};

  bool operator==(const Problem&) const = default;

  /// What stays the same as the input's size changes. It is no problem that could run.
  [[nodiscard]] Problem form() const {
    Problem form = *this;
    form.batch = 0;
    for (Axis* const axis : {&form.y, &form.x}) {
      axis->input = axis->output = axis->is_pointwise() ? 1 : 0;
      axis->pad = 0;
    }
    return form;
  }

  [[nodiscard]] bool has_operand() const { return tail.has_operand || integers; }

  [[nodiscard]] std::int64_t taps() const { return y.kernel * x.kernel; }

  [[nodiscard]] bool reads_padding() const {
    return y.reads_padding(0, y.output) || x.reads_padding(0, x.output);
  }

  /// As in ResNeXt and RegNet, or depthwise with a multiplier.
  [[nodiscard]] bool has_narrow_groups() const {
    const std::int64_t width = std::max(channels, filters);
    return groups > 1 && width > 1 && width <= 32;
  }

  /// The products in one output's sum.
  [[nodiscard]] std::int64_t terms() const { return channels * taps(); }

  /// Of the type in which the sums are taken.
  [[nodiscard]] std::size_t sum_bytes() const {
    return dtype == DType::float64 ? sizeof(double) : sizeof(float);
  }

  /// The activation's slope as it was written, so that 0.01 is not 0.0099999998.
  [[nodiscard]] double float64_slope() const;

  /// Output positions, over the whole batch.
  [[nodiscard]] std::int64_t pixels() const { return batch * y.output * x.output; }
  [[nodiscard]] std::int64_t outputs() const { return pixels() * groups * filters; }

  /// Whether four outputs that are neighbours in memory always share a pixel and a group, or a
  /// filter and an image.
  [[nodiscard]] bool output_has_quads() const {
    return (output_layout == Layout::nhwc ? filters : y.output * x.output) % 4 == 0;
  }

  /// Of the input, the output and what the epilogue reads beside it.
  [[nodiscard]] double image_bytes() const {
    const std::int64_t inputs = batch * groups * channels * y.input * x.input;
    const std::int64_t tensors = 1 + (has_residual ? 1 : 0) + (tail.has_operand ? 1 : 0);
    return static_cast<double>(inputs + (outputs() * tensors)) *
           static_cast<double>(size_of(dtype));
  }

  [[nodiscard]] ImageAxes input() const { return {batch, groups * channels, y.input, x.input}; }
  [[nodiscard]] ImageAxes output() const { return {batch, groups * filters, y.output, x.output}; }
  /// The output after the shuffle.
  [[nodiscard]] ImageAxes shuffled() const {
    return {batch, groups * filters / shuffle.phases(), shuffle.y.extent(y.output),
            shuffle.x.extent(x.output)};
  }

  /// These three are for kInput, kResidual, kOperand and kOutput.
  [[nodiscard]] const linalg::Slice& slice(plan::Slot slot) const;
  /// The whole array in that slot, with the channels outside the slice.
  [[nodiscard]] Shape stored_shape(plan::Slot slot) const;
  [[nodiscard]] Places places(plan::Slot slot) const;

  /// Whether a sum goes to its dense index, after no more than a dense residual and an activation.
  [[nodiscard]] bool has_plain_epilogue() const {
    return !tail.function && shuffle.phases() == 1 && output_slice.pitch == 0 &&
           residual_slice.pitch == 0;
  }

  /// `filter` counts over all groups; `term` is (channel, tap row, tap column) in row-major order.
  [[nodiscard]] std::int64_t weight_index(std::int64_t filter, std::int64_t term) const {
    return weights_transposed ? (term * groups * filters) + filter : (filter * terms()) + term;
  }
};

}  // namespace sporkle::conv
