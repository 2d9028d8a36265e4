// A kernel as the passes hand it on: the checker fills in the first part, and `outline` divides it
// between the host and the device.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/ir.hpp"
#include "core/pinned.hpp"
#include "sporkle/kernel_info.hpp"

namespace sporkle::compiler::ir {

struct Argument {
  std::string name;
  Location at;
  Type type;
  Intent intent;
  /// One of the two. A scalar that the kernel writes is an array of rank 0.
  const Variable* scalar = nullptr;
  const Array* array = nullptr;
  std::vector<const Variable*> extents{};  ///< The array's, as it is given.
};

/// Every launch has one buffer of 32-bit words, the frame, at binding 0. It holds these; then the
/// scalars that live on the device; each launch's block; the partial results of reductions; the
/// owners, which tell for each element of a claimed array which iteration has used it, and how; and
/// the carries, which hold for each element of a real array what atomic additions have rounded
/// away.
namespace frame {
// The first check that failed.
constexpr int kFaultCheck = 0;  ///< Its id + 1, or zero.
constexpr int kFaultOffset = 1;
constexpr int kFaultExtent = 2;
constexpr int kFaultLowerBound = 3;
constexpr int kLoopsWereCut = 5;  ///< By a driver that limits them.
constexpr int kFaultWords = 6;
constexpr int kPartials = 6;  ///< Where they begin. Each takes two words.
constexpr int kFour = 7;      ///< Which no compiler can know.
constexpr int kOwners = 8;    ///< Where they begin.
constexpr int kCarries = 9;   ///< Likewise.
constexpr int kScalars = 10;
constexpr int kMostPartials = 2048;  ///< For each reduction.
/// An owner is a token and a Use, as the library's `next_owner` packs them.
constexpr std::int64_t kMostTokens = (1 << 30) - 4096;

// A block begins with these.
constexpr int kIterations = 0;
constexpr int kSpan = 1;      ///< Iterations per workgroup.
constexpr int kFinishes = 2;  ///< If not zero, the launch only combines that many partial results.
constexpr int kInputs = 3;
}  // namespace frame

/// A scalar and its word, in a block or in the frame.
struct Field {
  const Variable* variable;
  int word;
};

/// The code that runs on the device. A serial launch has no counters.
struct Launch {
  static constexpr std::size_t kMostBuffers = 7;

  Location at;
  Block body;
  std::vector<const Variable*> counters{};
  std::vector<Expr> counts{};
  std::vector<Reduction> reductions{};

  std::vector<Field> inputs{};  ///< From the host, in the block.
  int block_words = frame::kInputs;
  std::vector<Field> residents{};  ///< From the frame.
  std::vector<Field> results{};    ///< To the frame: a serial launch's, or one for each reduction.
  std::vector<const Variable*> privates{};

  std::vector<const Array*> buffers{};  ///< From binding 1 on.
  std::vector<const Array*> arrays{};   ///< The others.
  std::set<const Array*> read{};
  std::set<const Array*> written{};
  std::set<const Array*> atomic{};
  /// The arrays that have checks for races. If there are any, the block goes on past its words:
  /// with the launch's first token, which is above all earlier ones, and for each array where two
  /// sets of owners begin. One is among iterations or workgroups, and one among a workgroup's
  /// threads.
  std::vector<const Array*> claimed{};
  /// The real buffers that it adds to atomically, and never assigns. The block ends with where each
  /// one's carries begin.
  std::vector<const Array*> carried{};
  bool has_loops = false;
  bool has_barriers = false;

  /// The host can work these out: an iteration's rough cost, and elements that each must touch.
  Expr operations{};
  std::vector<Expr> certain_accesses{};

  /// The first of the two words of the block that say where a claimed array's owners begin.
  [[nodiscard]] std::size_t owners_word(const Array& array) const;
  /// The word of the block that says where the array's carries begin, if it has any.
  [[nodiscard]] std::optional<std::size_t> carries_word(const Array& array) const;
};

/// What may differ among the threads of a cooperative kernel's workgroup.
struct Divergence {
  std::set<const Variable*> variables;
  std::set<int> labels;  ///< Of the loops and blocks that only some threads may exit.
};

/// Nodes point to its variables and arrays, so it stays where it is.
struct Program : Pinned {
  std::string name;
  Location at;
  KernelForm form = KernelForm::loops;
  std::optional<std::array<int, 3>> local_size;
  const Variable* thread = nullptr;  ///< A cooperative kernel's place in its workgroup, from zero.
  std::vector<Argument> arguments;
  std::deque<Variable> variables;
  std::deque<Array> arrays;
  bool is_checked = false;
  std::deque<Check> checks;
  Divergence divergence;                 ///< If it is checked.
  std::set<const Variable*> unassigned;  ///< They may be read before they are assigned.
  Block body;                            ///< Once outlined, the host's part.

  std::vector<Launch> launches;
  std::set<const Variable*> sizing;  ///< The host's scalars that decide how much work there is.
  std::map<const Variable*, int> resident_words;
  int state_words = frame::kScalars;  ///< Up to the first block.

  Variable& add_variable(std::string variable, Type type) {
    return variables.emplace_back(variables.size(), std::move(variable), type);
  }
  Check& add_check(Check::Kind kind, Location where, std::string subject) {
    return checks.emplace_back(checks.size(), kind, where, std::move(subject));
  }
};

/// Refuses a concurrent loop whose iterations would pass values to each other, or out of it, in a
/// way that cannot be kept.
void refuse_races(const Program& program);

/// Checks each offset against its array's own extent, and each access that could race.
void add_checks(Program& program);
/// The second of those, for one concurrent loop. It fills in Program::divergence too.
void add_claims(Statement& loop, Program& program);

/// Gives a loop whose bounds come from an array a second version, for when they are in range.
void version_loops(Program& program);

/// A scalar that lives on the device would otherwise begin with what an earlier call left there.
/// It fills in Program::unassigned too.
void zero_unassigned_scalars(Program& program);

/// Turns each concurrent loop into a launch, and so too the statements that touch an array or what
/// came from one. Whatever surrounds them stays on the host.
void outline(Program& program);

/// Fills in all that follows from a launch's body.
void survey(Launch& launch, const Program& program);

}  // namespace sporkle::compiler::ir
