// Linear equations and inequalities over the integers, solved as in the Omega test but for its dark
// shadow. So what it proves is true, and it may fail to prove what is.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler/ir/linear.hpp"

namespace sporkle::compiler::ir {

class Constraints {
 public:
  /// Steps are taken off `effort`. Once that is spent, nothing more is proved.
  explicit Constraints(std::ptrdiff_t& effort) : effort_(effort) {}

  /// The sum is zero.
  void equate(const Linear& sum);
  /// The sum is not negative.
  void require(const Linear& sum);
  void bound(const Linear& sum, Interval range);

  /// Whether each of the sums is zero in every solution, if there is any. It may be asked once.
  bool force_zero(std::vector<Linear> sums);

 private:
  bool reduce_equations();
  bool split_an_equation(const Facts& ranges);
  void eliminate_an_unknown(const Facts& ranges, std::vector<Linear>& sums);
  bool contradict(std::vector<Linear> inequalities);

  std::ptrdiff_t& effort_;
  std::vector<Linear> equations_;
  std::vector<Linear> inequalities_;
};

}  // namespace sporkle::compiler::ir
