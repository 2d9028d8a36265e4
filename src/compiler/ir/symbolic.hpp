// The IR's integer operations, on values that are only partly known.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "compiler/ir/ir.hpp"
#include "compiler/ir/linear.hpp"

namespace sporkle::compiler::ir {

Interval values_of(Type type);

/// Whether an int32 sum, difference or product may differ from the true one.
bool may_wrap(Op op, const Linear& a, const Linear& b, const Facts& facts);

/// A result is exactly what a device computes, on the path that `facts` describe. Where that is no
/// sum, it is an unknown: the same one each time that the operands are.
class Algebra {
 public:
  /// The operation that an unknown stands for.
  struct Name {
    Op op;
    Type type;
    const Array* array;
    std::vector<Linear> operands;

    bool operator<(const Name& other) const {
      return std::tie(op, type, array, operands) <
             std::tie(other.op, other.type, other.array, other.operands);
    }
  };

  [[nodiscard]] std::size_t unknowns() const { return unknowns_; }
  [[nodiscard]] const std::map<Unknown, const Name*>& names() const { return origins_; }
  /// Null if it is a fresh one.
  [[nodiscard]] const Name* name_of(Unknown unknown) const;

  Linear fresh(Interval range, Facts& facts);
  /// An operation on one operand ignores `b`.
  Linear apply(Op op, Type type, const Linear& a, const Linear& b, Facts& facts);
  /// What `op` always gives for these operands, and of that array if it is a load.
  Linear named(Op op, Type type, std::vector<Linear> operands, Interval range, Facts& facts,
               const Array* array = nullptr);

 private:
  std::optional<Linear> exact(Op op, Type type, const Linear& a, const Linear& b, Facts& facts);

  std::size_t unknowns_ = 0;
  std::map<Name, Unknown> names_;
  std::map<Unknown, const Name*> origins_;
};

}  // namespace sporkle::compiler::ir
