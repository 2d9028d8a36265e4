// The typed form of a kernel. It has scalars, array elements and structured control, and nothing
// else of Fortran: calls are expanded, array expressions are loops, and subscripts count from zero.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/source.hpp"

namespace sporkle::compiler::ir {

/// In the order in which mixed arithmetic promotes them.
enum class Type : std::uint8_t { logical, int32, int64, real32, real64 };

constexpr bool is_integer(Type type) {
  return type == Type::int32 || type == Type::int64;
}
constexpr bool is_real(Type type) {
  return type == Type::real32 || type == Type::real64;
}
constexpr int bits_of(Type type) {
  return type == Type::int64 || type == Type::real64 ? 64 : 32;
}
/// As Fortran spells it.
std::string_view name_of(Type type);

/// A value whose type is known from elsewhere. A logical is the integer 0 or 1.
struct Number {
  std::int64_t integer = 0;
  double real = 0;

  bool operator==(const Number&) const = default;
};

/// No operation traps: integers wrap, and dividing one by zero gives zero.
// clang-format off
enum class Op : std::uint8_t {
  constant, variable, load,
  checked,  ///< An offset, an extent and a lower bound. It is the offset, or zero if its check fails.
  convert, select,
  equal, less, less_or_equal, not_, and_, or_,
  negate, add, subtract, multiply, divide, divide_unsigned,
  remainder,      ///< With the sign of the dividend.
  integer_power,  ///< Any number to an integer of its own width, or an int32.
  minimum, maximum,
  rounding_error,  ///< What the sum of two reals loses, or zero if that is not finite.
  bit_and, bit_or, bit_xor, count_ones, leading_zeros,
  shift_left, shift_right, shift_arithmetic,  ///< By an int32, from zero to the width.
  abs, copysign, floor, trunc, round, sqrt,
  // A GPU has the rest only for real32.
  pow, exp, log, log10, sin, cos, tan, asin, acos, atan, atan2,
  sinh, cosh, tanh, asinh, acosh, atanh, erf, erfc, hypot,
};
// clang-format on

std::string_view name_of(Op op);

/// Such a reduction is added up in blocks, so that its error does not grow with its length.
constexpr bool is_real_sum(Op op, Type type) {
  return op == Op::add && is_real(type);
}

struct Node;
using Expr = std::shared_ptr<const Node>;

struct Variable {
  std::size_t id;
  std::string name;
  Type type;
  bool is_fixed = false;    ///< It never changes between its one assignment and its uses.
  bool is_private = false;  ///< It was declared where threads run.
  std::string argument{};   ///< The argument that gives it, if one does.
};

struct Array {
  enum class Storage : std::uint8_t {
    argument,
    scratch,  ///< A buffer that lasts for the call.
    shared,   ///< A workgroup's. From here on, the shape is constant.
    own,      ///< A thread's.
    table,    ///< Constants.
  };

  std::size_t id;
  std::string name;
  Type type;
  Storage storage;
  std::vector<Expr> lower_bounds{};  ///< For messages.
  std::vector<Expr> extents{};
  std::vector<Number> values{};  ///< A table's.

  [[nodiscard]] bool is_buffer() const { return storage <= Storage::scratch; }
  /// If the shape is constant.
  [[nodiscard]] std::int64_t size() const;
};

/// How an iteration touches an element. Any number may do so in one of the first three ways.
enum class Use : std::uint8_t {
  read,
  fill,  ///< It stores a value that is the same in all of them.
  add,   ///< Atomically.
  exclusive,
};

constexpr bool conflict(Use a, Use b) {
  return a != b || a == Use::exclusive;
}

/// Something that must hold as a kernel runs. A device tests it unless the host has proved it.
struct Check {
  enum class Kind : std::uint8_t {
    subscript,  ///< An offset is from zero to less than its extent.
    extent,     ///< Likewise, for an extent of 1: the offset is the difference of two extents.
    // No other iteration's use of the element conflicts. These differ in their messages.
    update,
    race,
    thread_race,
  };

  std::size_t id;
  Kind kind;
  Location at;
  std::string subject;  ///< For its message.
  Use use = Use::read;
  Use use_in_workgroup = Use::read;  ///< As the other threads of its workgroup see it.
};

std::string subscript_name(std::size_t dimension, std::string_view array);

struct Node {
  Op op;
  Type type;
  Location at{};
  std::vector<Expr> operands{};  ///< For a load, an int32 offset along each dimension.
  Number value{};
  const Variable* variable = nullptr;
  const Array* array = nullptr;
  const Check* check = nullptr;  ///< Also of a load that may race.
  int size = 1;  ///< Of the tree without its checks, however many of its nodes are shared.
  int depth = 1;

  [[nodiscard]] bool is_constant() const { return op == Op::constant; }
};

struct Reduction {
  Op op;
  const Variable* accumulator;  ///< Begins as the identity, for any number of iterations.
  const Variable* result;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  /// With what `operands` holds.
  enum class Kind : std::uint8_t {
    assign,      ///< A variable or a load, and its value.
    atomic_add,  ///< Likewise.
    branch,      ///< The condition.
    loop,        ///< The condition to go on.
    block,
    exit,  ///< Leaves the loop or block with its label.
    barrier,
    // The rest run on the host.
    concurrent,  ///< How many values each counter takes, from zero up.
    match,       ///< Two extents. If one is an argument that was left out, it becomes the other.
    reserve,     ///< A scratch array's extents.
    launch,      ///< Of the launch that the label numbers.
    fetch,       ///< A variable of the host's, and the device's that it is read from.
  };

  Kind kind;
  Location at{};
  std::vector<Expr> operands{};
  Block body{};
  Block otherwise{};
  int label = 0;
  Expr trips{};  ///< A counted loop's.
  std::vector<const Variable*> counters{};
  std::vector<Reduction> reductions{};
  const Array* array = nullptr;
  std::string subject{};  ///< Of a match, for its message.
  /// A counted loop's index, which has its first value by then; its last value; and its step.
  std::vector<Expr> progression{};
  const Check* check = nullptr;  ///< Of a store or an atomic addition that may race.
};

// These make nodes, and fold constants. Throws Diagnostic for an expression past the limits.

Expr constant(Type type, Number value);
Expr integer(std::int64_t value, Type type = Type::int32);
Expr logical(bool value);
Expr read(const Variable& variable, Location at = {});
Expr load(const Array& array, std::vector<Expr> offsets, Location at);
Expr checked(const Check& check, const Expr& offset, const Expr& extent, const Expr& lower_bound);
Expr convert(const Expr& value, Type type);
/// The operands already have the types that the operation takes.
Expr apply(Op op, std::vector<Expr> operands, Location at = {});

inline Expr operator+(const Expr& a, const Expr& b) {
  return apply(Op::add, {a, b});
}
inline Expr operator-(const Expr& a, const Expr& b) {
  return apply(Op::subtract, {a, b});
}
inline Expr operator*(const Expr& a, const Expr& b) {
  return apply(Op::multiply, {a, b});
}
inline Expr operator/(const Expr& a, const Expr& b) {
  return apply(Op::divide, {a, b});
}
inline Expr less(const Expr& a, const Expr& b) {
  return apply(Op::less, {a, b});
}
inline Expr negation(const Expr& a) {
  return apply(Op::not_, {a});
}
inline Expr select(const Expr& test, const Expr& a, const Expr& b) {
  return apply(Op::select, {test, a, b});
}
/// A whole number, in any numeric type.
inline Expr whole(std::int64_t value, Type type) {
  return convert(integer(value, Type::int64), type);
}

/// The value that a reduction by `op` begins with.
Expr identity_of(Op op, Type type);

bool same(const Expr& a, const Expr& b);
/// As it would be in a kernel that has no checks.
Expr unchecked(const Expr& expr);
/// Of an integer sum.
Expr without_constant(const Expr& sum);
std::optional<std::int64_t> constant_difference(const Expr& a, const Expr& b);

/// These visit everything, outermost first.
void for_each_node(const Expr& expr, const std::function<void(const Expr&)>& visit);
void for_each_node(const Block& block, const std::function<void(const Expr&)>& visit);
void for_each_statement(const Block& block, const std::function<void(const Statement&)>& visit);
void change_each_statement(Block& block, const std::function<void(Statement&)>& change);

bool any_node(const Expr& expr, const std::function<bool(const Node&)>& test);
/// Whether an exit inside it leaves the statement for an outer one.
bool escapes(const Statement& statement);
bool holds_barrier(const Statement& statement);

}  // namespace sporkle::compiler::ir
