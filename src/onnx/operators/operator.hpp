// ONNX's operators. Each is a row of a table, and a function that lowers it to the graph's
// operations; to add one, add a row to the file of its family.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/builder.hpp"
#include "onnx/document.hpp"

namespace sporkle::model {

/// A node, with its inputs as values of the graph. Whatever is amiss throws InputError.
class Call {
 public:
  Call(const onnx::Node& node, std::int64_t version, std::vector<std::optional<Id>> inputs,
       const Builder& builder);

  const std::int64_t opset;

  [[nodiscard]] std::size_t output_count() const { return node_.outputs.size(); }
  /// Whether the node names that output. One that it does not may be given as any value.
  [[nodiscard]] bool wants(std::size_t output) const {
    return output < node_.outputs.size() && !node_.outputs[output].empty();
  }
  [[nodiscard]] std::size_t input_count() const { return inputs_.size(); }
  [[nodiscard]] Id input(std::size_t index) const;
  [[nodiscard]] std::optional<Id> optional_input(std::size_t index) const;
  /// At least one, and all of one dtype.
  [[nodiscard]] std::vector<Id> inputs() const;

  /// After lowering, which asks for every input that the operator has.
  void require_no_more_inputs() const;

  template <class T>
  [[nodiscard]] std::optional<T> attribute(std::string_view name) const {
    const auto found = node_.attributes.find(name);
    if (found == node_.attributes.end()) return std::nullopt;
    if (const T* const value = std::get_if<T>(&found->second)) return *value;
    fail("the attribute {} has the wrong type", name);
  }
  /// Within 32 bits, so that products of two cannot overflow.
  [[nodiscard]] std::int64_t integer(std::string_view name,
                                     std::optional<std::int64_t> otherwise = {}) const;
  [[nodiscard]] float real(std::string_view name, float otherwise) const;
  [[nodiscard]] std::string text(std::string_view name, std::string_view otherwise) const;

  /// A list that older opsets give as an attribute, and newer ones as a known input.
  [[nodiscard]] std::optional<Dims> sizes(std::string_view name, std::size_t input) const;
  [[nodiscard]] Dims required_sizes(std::string_view name, std::size_t input) const;
  /// The same as numbers, which guards keep as they are.
  [[nodiscard]] std::optional<Shape> integers(std::string_view name, std::size_t input) const;
  [[nodiscard]] std::vector<double> reals(std::string_view name, std::size_t input) const;

 private:
  const onnx::Node& node_;
  std::vector<std::optional<Id>> inputs_;
  const Builder& builder_;
  mutable std::size_t asked_for_ = 0;
};

/// From one that may count from the end.
std::size_t axis_of(std::int64_t axis, std::size_t rank);
/// Likewise; they must differ.
Axes axes_of(const Shape& axes, std::size_t rank);
/// From `first` up to the last.
Axes axes_from(std::size_t first, std::size_t rank);

/// Throws InputError unless there are `count` of them, each from `least` to 2^31 - 1.
void require_list(std::string_view name, const Dims& values, std::size_t count, std::int64_t least);

using Outputs = std::vector<Id>;

struct Operator {
  static constexpr std::size_t kAny = std::numeric_limits<std::size_t>::max();

  using Lower = std::function<Outputs(Builder&, const Call&)>;
  /// The first output's dtype. With `first_input`, a wider real is rounded to that of the inputs.
  /// A `moved_input` is the first, with its elements only rearranged, and what is `stated` is left
  /// as `lower` gives it.
  enum class Gives : std::uint8_t { first_input, moved_input, second_input, stated };

  std::string_view type;  ///< With its domain in front, unless that is ONNX's own.
  Lower lower;
  /// Between spaces. "mode=a|b" also lists the values.
  std::string_view attributes{};
  Gives gives = Gives::first_input;
  std::size_t outputs = 1;
  std::int64_t first_opset = 1;  ///< Outside these it has another meaning, or none.
  std::int64_t last_opset = INT64_MAX;
  /// For an operator whose outputs' sizes depend on the data. `lower` then gives `interim` values,
  /// such as a result of the largest size and a count. This gets those as its inputs, may ask for
  /// their elements, and gives the outputs.
  Lower finish{};
  std::size_t interim = 0;

  [[nodiscard]] bool is_cast() const { return type.starts_with("Cast") || type == "BitCast"; }
};

/// Lowers one operator of the newest opset as a part of another. Its results are not rounded to its
/// inputs' dtype. It may have no `finish`.
Outputs apply(Builder& builder, std::string_view type, std::vector<std::optional<Id>> inputs,
              onnx::Attributes attributes = {}, std::size_t outputs = 1);

/// Null if there is none.
const Operator* find_operator(std::string_view type);

/// A file's operators. Each NAME.cpp of this folder that has no header defines `Family
/// NAME_operators()`, and the build lists those.
using Family = std::vector<Operator>;

}  // namespace sporkle::model
