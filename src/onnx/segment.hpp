// A model runs as segments: stretches of its instructions, each of which is one graph. Most models
// are one. A segment ends where the host must read a value back, and after each iteration of a
// loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/pinned.hpp"
#include "graph/graph.hpp"
#include "onnx/network.hpp"
#include "sporkle/error.hpp"

namespace sporkle::model {

/// What a variable holds. An optional is nothing, or else what it wraps.
enum class Holds : std::uint8_t { nothing, tensor, sequence };

/// A tensor between segments, wherever its elements lie. It is not thread-safe.
class Datum : Pinned {
 public:
  enum class Role : std::uint8_t {
    data,      ///< It goes to the device, unless lowering asks for its elements.
    sizes,     ///< Its few elements are symbols.
    constant,  ///< A graph is made for its very elements.
  };
  /// What lowering sees of it.
  struct Type {
    Shape shape;
    DType dtype;
    Role role = Role::data;
    std::vector<bool> is_fixed{};  ///< By axis, or empty: whether its extent never changes.
    bool stands_for_half = false;  ///< The model's value is float16, and crosses unrounded.
  };

  explicit Datum(Type own, std::optional<Constant> values = {})
      : type(std::move(own)), values_(std::move(values)) {}
  virtual ~Datum() = default;

  /// It may wait for a device. Throws ValuesMissing.
  const Constant& values() {
    if (!values_) values_ = Constant::named_by_contents(read());
    return *values_;
  }

  const Type type;

 private:
  [[nodiscard]] virtual Array read() const = 0;

  std::optional<Constant> values_;
};

/// Only an input's shape was given, and its elements are needed.
struct ValuesMissing : InputError {
  using InputError::InputError;
};

struct Contents {
  Holds holds = Holds::nothing;
  std::vector<std::shared_ptr<Datum>> tensors{};
};

/// The variables of one run that are still needed, but for the initializers.
using Variables = std::map<Register, Contents>;

/// How a graph meets the variables before and after it.
struct Segment {
  /// A variable that it reads.
  struct Expectation {
    Register variable;
    Holds holds;
    std::optional<std::size_t> count;  ///< Empty for a sequence that it only adds to.
  };
  /// A tensor that it reads.
  struct Argument {
    enum class Taken : std::uint8_t { as_input, as_symbols, as_constant };

    Register variable;
    std::size_t element;
    Datum::Type type;  ///< As it was when the graph was made.
    Taken taken;
    std::string origin{};  ///< Of a constant.

    [[nodiscard]] const std::shared_ptr<Datum>& in(const Variables& variables) const {
      return variables.at(variable).tensors[element];
    }
  };

  /// A tensor that it leaves is one of the graph's outputs, is known, or is an argument.
  struct Written {
    std::size_t output;
    std::vector<bool> is_fixed;
    bool stands_for_half;
  };
  struct Known {
    Value value;
    Datum::Role role;
  };
  struct Passed {
    std::size_t argument;
  };
  /// One tensor of a sequence, by a position that may count from the end.
  struct Picked {
    Register sequence;
    Dim position;
    std::string node;  ///< For the error if there is none.
  };
  using Source = std::variant<Written, Known, Passed, Picked>;
  /// A variable that it writes.
  struct Result {
    Register variable;
    Holds holds;
    std::optional<Register> prefix;  ///< The sequence that these tensors follow.
    std::vector<Source> tensors{};
  };

  /// A value for each of the graph's symbols. Empty unless the variables have the form that it was
  /// made for.
  [[nodiscard]] std::optional<Shape> symbols_of(const Variables& variables) const;

  std::vector<Expectation> expectations;
  std::vector<Argument> arguments;  ///< In the order of the graph's symbols and of its inputs.
  std::vector<Result> results;
  /// Where the next begins. The last has none, and no results: its graph's outputs are the model's.
  std::optional<std::size_t> next;
};

/// The place in a sequence of a position that may count from the end. Throws InputError past
/// `last`.
std::size_t place_in_sequence(std::int64_t position, std::size_t count, std::int64_t last);

/// The name under which one tensor of a sequence travels.
std::string element_name(const std::string& sequence, std::size_t index);

}  // namespace sporkle::model
