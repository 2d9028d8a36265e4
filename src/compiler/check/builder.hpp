// Appends statements to a program, and knows whether they will run on one thread of many.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/program.hpp"

namespace sporkle::compiler {

using Offsets = std::span<const ir::Expr>;

/// A Fortran scalar or array, as a rule for its elements.
struct Value {
  ir::Type type = ir::Type::int32;
  std::vector<ir::Expr> extents{};
  /// Offsets count from zero. It may append statements, which is how elemental functions work.
  std::function<ir::Expr(Offsets, Location)> element{};
  std::vector<ir::Expr> lower_bounds{};  ///< Empty if all are 1.
  bool is_variable = false;              ///< And so may be assigned.
  bool is_dummy = false;                 ///< Its bounds may not be those of the array behind it.

  static Value of(const ir::Expr& scalar);
  static Value of(const ir::Variable& variable);
  static Value of(const ir::Array& array);
  static Value of(const std::vector<ir::Expr>& items);

  [[nodiscard]] std::size_t rank() const { return extents.size(); }
  [[nodiscard]] ir::Expr lower_bound(std::size_t dimension) const {
    return lower_bounds.empty() ? ir::integer(1) : lower_bounds[dimension];
  }
};

class Builder {
 public:
  using Body = std::function<void()>;

  explicit Builder(ir::Program& program) : program_(program), block_(&program.body) {}

  [[nodiscard]] bool is_in_thread() const { return is_in_thread_; }
  /// Counts work towards the limit on a kernel's size.
  void spend(int operations, Location at);

  void add(ir::Statement statement);
  void assign(const ir::Expr& target, const ir::Expr& value, Location at);
  /// What `body` appends, and nothing is left behind.
  ir::Block collect(const Body& body);

  ir::Variable& variable(std::string name, ir::Type type);
  /// An expression that has `value`'s present value from now on, and is cheap to repeat.
  ir::Expr freeze(const ir::Expr& value, std::string_view name = "t");
  /// A thread's own, or else a buffer. Its extents are frozen.
  ir::Array& array(std::string name, ir::Type type, std::vector<ir::Expr> extents, Location at);
  /// Requires two extents to be equal: now if they are constants, else when they are known.
  void match(const ir::Expr& extent, const ir::Expr& expected, std::string subject, Location at);
  /// The offset, with a check if the program has them.
  ir::Expr checked(const ir::Expr& offset, const ir::Expr& extent, const ir::Expr& lower_bound,
                   std::string subject, Location at);
  /// A subscript as an int32. With checks, one that is too large for that stays out of bounds.
  [[nodiscard]] ir::Expr narrowed(const ir::Expr& subscript) const;

  int new_label() { return ++labels_; }
  void exit(int label, Location at);
  void branch(const ir::Expr& condition, const Body& body, const Body& otherwise = {});
  /// A block that an exit may leave.
  void block(int label, const Body& body);
  void loop(int label, const ir::Expr& condition, const Body& body, const ir::Expr& trips = nullptr,
            std::vector<ir::Expr> progression = {});

  struct Fold {
    ir::Op op;
    const ir::Variable* accumulator;
  };
  Fold fold(ir::Op op, std::string name, ir::Type type);

  /// Independent iterations over frozen counts: a launch or, inside a thread, plain loops. Returns
  /// the folds' results.
  std::vector<ir::Expr> concurrent(const std::vector<ir::Expr>& counts, Location at,
                                   const std::function<void(Offsets)>& body,
                                   std::span<const Fold> folds = {});

 private:
  void nest_loops(std::span<const ir::Expr> counts, Offsets counters, const Body& body);
  /// Keeps the error of a fold's sum from growing with the loops in `body`.
  void add_in_blocks(const Fold& fold, ir::Block& body);

  ir::Program& program_;
  ir::Block* block_;
  bool is_in_thread_ = false;
  int labels_ = 0;
  int depth_ = 0;
  int spent_ = 0;
  Location latest_;
};

}  // namespace sporkle::compiler
