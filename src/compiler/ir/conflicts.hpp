// Which accesses of one launch may race: two iterations or threads reach one element, in ways whose
// order matters, with no barrier between them.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "compiler/ir/footprint.hpp"
#include "compiler/ir/program.hpp"
#include "compiler/ir/symbolic.hpp"

namespace sporkle::compiler::ir {

/// Where a path stands among the barriers. A phase is a stretch of code between them, and the
/// threads of a workgroup are always in the same one.
struct Phases {
  std::set<std::size_t> possible{0};
  int barriers = 0;  ///< The fewest that the path has passed.

  void join(const Phases& other);
};

/// Gathers the accesses that have a check for races, as the prover meets them.
class Conflicts {
 public:
  /// How much had been gathered when a loop began.
  struct Mark {
    Unknown unknowns;
    std::size_t phases;
  };

  Conflicts(const Launch& launch, const Algebra& algebra) : launch_(launch), algebra_(algebra) {}

  void add(const Check& check, const Array& array, Element element, Facts facts, Phases phases);
  /// An unknown that is always that sum.
  void define(Unknown unknown, Linear sum) { definitions_[unknown] = std::move(sum); }
  /// Its unknowns are the same in all the threads of a workgroup.
  void share(const Linear& value);

  Phases after_barrier(const Phases& before);
  /// For code that the whole workgroup enters, or skips. It meets what came before, but not the
  /// code that runs instead.
  Phases branch_off(const Phases& before);

  [[nodiscard]] Mark mark() const { return {algebra_.unknowns(), classes_.size()}; }
  /// For a loop that may go round without a barrier, so that its threads may be in any laps.
  void mix_laps(const Mark& start, const Phases& head);

  /// The checks that may fail. `counters` tell iterations or workgroups apart.
  [[nodiscard]] std::set<const Check*> unproven(std::span<const Linear> counters,
                                                const Linear& thread) const;

 private:
  struct Access {
    const Check* check;
    Element element;
    Facts facts;
    Phases phases;
  };
  class Meeting;

  Phases new_phase(int barriers);
  [[nodiscard]] bool overlap(const Phases& a, const Phases& b) const;

  const Launch& launch_;
  const Algebra& algebra_;
  std::map<const Array*, std::vector<Access>> accesses_;
  std::map<Unknown, Linear> definitions_;
  std::set<Unknown> shared_;
  std::vector<std::size_t> classes_{0};  // By phase. Those of one class cannot be told apart.
};

}  // namespace sporkle::compiler::ir
