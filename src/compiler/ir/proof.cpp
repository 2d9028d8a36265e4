// One iteration is followed, with unknowns for its counters and for all that comes from memory. A
// loop's body is followed once, knowing nothing of the variables that it assigns.
#include "compiler/ir/proof.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "compiler/ir/conflicts.hpp"
#include "compiler/ir/overlap.hpp"
#include "compiler/ir/symbolic.hpp"

namespace sporkle::compiler::ir {
namespace {

// What is known of a scalar: of an integer its number, and of a logical the rest.
struct Known {
  Linear number{};
  std::vector<Linear> if_true{};  // Sums that are then not negative.
  std::vector<Linear> if_false{};
  bool is_exact = false;          // Those of `if_true` are enough to make it true.
  bool may_have_wrapped = false;  // So its expression may give another number in 64 bits.

  static Known truth(bool value) {
    return value ? Known{.if_false = {Linear(-1)}, .is_exact = true}
                 : Known{.if_true = {Linear(-1)}};
  }
  [[nodiscard]] Known negated() const { return {.if_true = if_false, .if_false = if_true}; }
};

struct Path {
  using Assignment = std::pair<const Array*, Element>;

  Facts facts;
  std::vector<std::shared_ptr<const Known>> variables;  // By id. Null if nothing is known.
  std::vector<Assignment> assignments{};                // That are certain to have been made.
  std::set<const Array*> published{};  // Shared arrays that were full at a barrier.
  Phases phases{};
};

class Prover {
 public:
  Prover(const Program& program, const Launch& launch, std::span<const std::int64_t> inputs)
      : program_(program), launch_(launch), inputs_(inputs) {
    path_.variables.resize(program.variables.size());
    for (std::size_t index = 0; const auto& [variable, word] : launch_.inputs) {
      const std::int64_t value = inputs[index++];
      if (!is_real(variable->type))
        set(*variable, is_integer(variable->type) ? Known{value} : Known::truth(value != 0));
    }
  }

  Proof run() {
    declare_counters();
    follow(launch_.body);
    if (is_spent()) return {.is_abandoned = true, .exposed = launch_.read};
    refuse_overlap();

    proof_.unproven.merge(conflicts_.unproven(places_, thread_));
    // After a failed check, a GPU's thread goes on reading, but may not have stored.
    for (const Array* const array : launch_.written) {
      if (!proof_.unproven.empty() && launch_.read.contains(array)) proof_.exposed.insert(array);
    }
    for (const auto& [array, element] : path_.assignments) {
      if (!array->is_buffer()) continue;
      const std::optional<Box> whole = whole_of(*array);
      const std::optional<Box> part = box_of(element, sweeps_up_to(Level::launch));
      if (whole && part) proof_.assigned.push_back({array, *whole, *part});
    }
    return std::move(proof_);
  }

 private:
  // What has gone through all of an unknown's values: a thread, a workgroup, or the launch.
  enum class Level : std::uint8_t { thread, workgroup, launch, nothing };
  struct Sweep {
    Wide count;
    Level level;
  };

  [[nodiscard]] bool is_spent() const {
    constexpr std::size_t kMostWork = 20'000'000;
    return work_ > kMostWork;
  }

  Path fork() {
    work_ += path_.variables.size() + (path_.assignments.size() * path_.assignments.size());
    return {fork_facts(), path_.variables, path_.assignments, path_.published, path_.phases};
  }

  Facts fork_facts() {
    work_ += algebra_.unknowns();
    return path_.facts;
  }

  void set(const Variable& variable, Known value) {
    value.may_have_wrapped = false;
    path_.variables[variable.id] = std::make_shared<const Known>(std::move(value));
  }

  // From zero up. A power of two may be split into its bits, which makes its bit fields sums.
  Linear sweep(Wide count, Level level, bool may_split) {
    const Wide radix = may_split && (count & (count - 1)) == 0 ? 2 : count;
    Linear sum;
    for (Wide unit = 1; unit < count; unit *= radix) {
      const Linear digit = algebra_.fresh({0, radix - 1}, path_.facts);
      sweeps_[digit.terms.front().first] = {radix, level};
      sum = sum + (digit * unit);
    }
    return sum;
  }

  [[nodiscard]] Sweeps sweeps_up_to(Level level) const {
    return [this, level](Unknown unknown) -> Wide {
      const auto found = sweeps_.find(unknown);
      return found != sweeps_.end() && found->second.level <= level ? found->second.count : 0;
    };
  }

  void declare_counters() {
    for (std::size_t axis = 0; axis < launch_.counters.size(); ++axis) {
      const Linear count = number(launch_.counts[axis]);
      const Linear counter = count.is_constant() ? sweep(count.constant, Level::launch, false)
                                                 : algebra_.fresh({0, INT32_MAX}, path_.facts);
      declare_counter(*launch_.counters[axis], counter);
      places_.push_back(counter);
      conflicts_.share(counter);
    }
    if (program_.thread == nullptr) return;
    for (Wide before = 1; const int size : program_.local_size.value_or(std::array{1, 1, 1})) {
      thread_ = thread_ + (sweep(size, Level::workgroup, true) * before);
      before *= size;
    }
    declare_counter(*program_.thread, thread_);
  }

  void declare_counter(const Variable& variable, const Linear& value) {
    for (const Linear::Term& term : value.terms) counters_.push_back(term.first);
    set(variable, {value});
  }

  // Races

  void note_claim(const Check* check, const Array& array, const Element& element) {
    if (check != nullptr) conflicts_.add(*check, array, element, fork_facts(), path_.phases);
  }

  // For a variable of which nothing else is known.
  void set_unknown(const Variable& variable, const Known& value) {
    if (!program_.divergence.variables.contains(&variable)) conflicts_.share(value.number);
    set(variable, value);
  }

  void note_touch(const Node& access, const Element& element, bool is_store) {
    const Array* const array = access.array;
    if (!program_.is_checked || program_.thread != nullptr || !array->is_buffer() ||
        !launch_.written.contains(array) || !launch_.read.contains(array))
      return;
    work_ += touches_.size();
    touches_.push_back({&access, is_store, doubts_ == 0, element, {}});
    for (const Unknown counter : counters_)
      touches_.back().counters.push_back(path_.facts.range_of(counter));
  }

  std::vector<Touch> touches_of(const Iteration& iteration) {
    Prover one(program_, launch_, inputs_);
    // A counter that takes one value has no unknown.
    for (auto next = iteration.begin(); const Variable* const counter : launch_.counters)
      one.set(*counter, {number(read(*counter)).is_constant() ? Linear() : Linear(*next++)});
    one.follow(launch_.body);
    return one.is_spent() ? std::vector<Touch>() : std::move(one.touches_);
  }

  void refuse_overlap() {
    const Node* const load = find_overlap(
        touches_, counters_, [this](const Iteration& iteration) { return touches_of(iteration); });
    if (load != nullptr)
      refuse(load->at,
             "another iteration of the concurrent loop on line {} writes this element of '{}'; "
             "read from a copy",
             launch_.at.line, load->array->name);
  }

  std::optional<Box> whole_of(const Array& array) {
    Box whole;
    for (const Expr& each : array.extents) {
      const Linear extent = number(each);
      if (!extent.is_constant()) return std::nullopt;
      whole.push_back({0, extent.constant - 1});
    }
    return whole;
  }

  bool is_full(const Array& array, Level level) {
    const std::optional<Box> whole = whole_of(array);
    if (!whole) return false;
    std::vector<Box> left{*whole};
    for (const auto& [target, element] : path_.assignments) {
      const auto part = target == &array ? box_of(element, sweeps_up_to(level)) : std::nullopt;
      if (part) take_away(left, *part);
      work_ += left.size();
    }
    return left.empty();
  }

  // Expressions

  Linear number(const Expr& expr) { return value(expr).number; }

  Known anything(Type type) {
    return is_integer(type) ? Known{algebra_.fresh(values_of(type), path_.facts)} : Known{};
  }

  void assume(const std::vector<Linear>& sums) {
    for (const Linear& sum : sums) path_.facts.assume(sum);
  }

  [[nodiscard]] bool rules_out(const std::vector<Linear>& sums) const {
    return std::ranges::any_of(
        sums, [this](const Linear& sum) { return path_.facts.implies(Linear(-1) - sum); });
  }

  // For an operand that is evaluated only under a condition. Empty if that never holds.
  std::optional<std::pair<Known, Interval>> value_if(const std::vector<Linear>& condition,
                                                     const Expr& expr) {
    Facts before = fork_facts();
    assume(condition);
    std::optional<std::pair<Known, Interval>> result;
    if (!path_.facts.is_impossible()) {
      ++doubts_;
      const Known known = value(expr);
      --doubts_;
      result.emplace(known, path_.facts.range(known.number));
    }
    path_.facts = std::move(before);
    return result;
  }

  Known selected(const Node& node) {
    const Known test = value(node.operands[0]);
    if (rules_out(test.if_false)) return value(node.operands[1]);
    if (rules_out(test.if_true)) return value(node.operands[2]);
    const auto first = value_if(test.if_true, node.operands[1]);
    const auto second = value_if(test.if_false, node.operands[2]);
    if (!is_integer(node.type) || !first || !second) return anything(node.type);
    const Interval range = first->second.hull(second->second);
    const Linear& either = first->first.number;
    if (either != second->first.number) return {algebra_.fresh(range, path_.facts)};
    assume({either - range.low, Linear(range.high) - either});  // As for a positive `modulo`.
    return {either};
  }

  // By De Morgan's law, a disjunction is the conjunction of the negations, negated.
  Known connected(const Node& node) {
    const auto turned = [&](const Known& each) {
      return node.op == Op::and_ ? each : each.negated();
    };
    Known both = turned(value(node.operands[0]));
    const auto evaluated = value_if(both.if_true, node.operands[1]);
    if (!evaluated) return turned(Known::truth(false));
    const Known second = turned(evaluated->first);
    if (rules_out(both.if_false)) return turned(second);
    both.if_true.insert(both.if_true.end(), second.if_true.begin(), second.if_true.end());
    both.if_false.clear();
    both.is_exact = both.is_exact && second.is_exact;
    work_ += both.if_true.size();
    return turned(both);
  }

  Known compared(const Node& node) {
    Known a = value(node.operands[0]);
    const Known b = value(node.operands[1]);
    const Type type = node.operands[0]->type;
    if (type == Type::logical && rules_out(b.if_false)) return a;
    if (type == Type::logical && rules_out(b.if_true)) return a.negated();
    if (!is_integer(type)) return {};
    const Linear gap = b.number - a.number - (node.op == Op::less ? 1 : 0);
    if (node.op != Op::equal) return {{}, {gap}, {Linear(-1) - gap}, true};
    Known equal{{}, {gap, gap * -1}};
    for (const Linear& side : equal.if_true) {
      if (path_.facts.implies(side)) equal.if_false.push_back(side - 1);
    }
    return equal;
  }

  Linear checked_offset(const Node& node) {
    const Known known = value(node.operands[0]);
    const Linear& offset = known.number;
    const Linear extent = number(node.operands[1]);
    number(node.operands[2]);
    Facts& facts = path_.facts;
    const bool is_inside = facts.implies(offset) && facts.implies(extent - 1 - offset);
    // C works out an offset that has no guard in 64 bits.
    if (!is_inside || known.may_have_wrapped) proof_.unproven.insert(node.check);
    if (is_inside) return offset;
    const auto [shortest, longest] = facts.range(extent);
    const Interval range =
        shortest >= 0 ? Interval{0, std::max<Wide>(longest - 1, 0)} : values_of(node.type);
    return algebra_.named(node.op, node.type, {offset, extent}, range, facts);
  }

  Element element_of(const Node& access) {
    Element element;
    for (const Expr& offset : access.operands) element.push_back(number(offset));
    return element;
  }

  void note_reading(const Array& array, const Element& element) {
    using enum Array::Storage;
    if (array.storage == table || proof_.exposed.contains(&array)) return;
    work_ += path_.assignments.size();
    const bool is_assigned =
        std::ranges::count(path_.assignments, Path::Assignment(&array, element)) > 0 ||
        path_.published.contains(&array) || (!array.is_buffer() && is_full(array, Level::thread));
    if (!is_assigned) proof_.exposed.insert(&array);
  }

  Known loaded(const Node& node) {
    const Array& array = *node.array;
    Element element = element_of(node);
    note_reading(array, element);
    note_touch(node, element, false);
    note_claim(node.check, array, element);
    if (!is_integer(node.type) || launch_.written.contains(&array)) return anything(node.type);
    Interval range = values_of(node.type);
    if (!array.values.empty()) {
      const auto [least, most] = std::ranges::minmax(array.values, {}, &Number::integer);
      range = {least.integer, most.integer};
    }
    return {algebra_.named(node.op, node.type, std::move(element), range, path_.facts, &array)};
  }

  Known value(const Expr& expr) {
    const Node& node = *expr;
    if (is_spent()) return {};
    if (node.op == Op::constant)
      return node.type == Type::logical ? Known::truth(node.value.integer != 0)
                                        : Known{node.value.integer};
    if (node.op == Op::variable) {
      if (!path_.variables[node.variable->id]) set_unknown(*node.variable, anything(node.type));
      return *path_.variables[node.variable->id];
    }
    work_ += path_.facts.effort();
    if (node.op == Op::load) return loaded(node);
    if (node.op == Op::checked) return {checked_offset(node)};
    if (node.op == Op::select) return selected(node);
    if (node.op == Op::not_) return value(node.operands[0]).negated();
    if (node.op == Op::and_ || node.op == Op::or_) return connected(node);
    if (node.op >= Op::equal && node.op <= Op::less_or_equal) return compared(node);
    const Known a = value(node.operands[0]);
    const Known b = node.operands.size() > 1 ? value(node.operands[1]) : Known();
    if (!is_integer(node.type) || !is_integer(node.operands[0]->type) ||
        node.op == Op::count_ones || node.op == Op::leading_zeros)
      return anything(node.type);
    const bool is_widened =
        node.type == Type::int32 && node.op >= Op::add && node.op <= Op::multiply;
    const bool wraps = is_widened && (a.may_have_wrapped || b.may_have_wrapped ||
                                      may_wrap(node.op, a.number, b.number, path_.facts));
    return {.number = algebra_.apply(node.op, node.type, a.number, b.number, path_.facts),
            .may_have_wrapped = wraps};
  }

  // Statements

  void join(Path other) {
    if (other.facts.is_impossible()) return;
    if (path_.facts.is_impossible()) {
      path_ = std::move(other);
      return;
    }
    Facts common = path_.facts;
    common.keep_common(other.facts);
    for (const Variable& variable : program_.variables) {
      auto& own = path_.variables[variable.id];
      const auto& theirs = other.variables[variable.id];
      if (own == theirs) continue;
      if (own && theirs && is_integer(variable.type)) {
        const Interval range =
            path_.facts.range(own->number).hull(other.facts.range(theirs->number));
        set_unknown(variable, {algebra_.fresh(range, common)});
      } else {
        own = nullptr;
      }
    }
    path_.facts = std::move(common);
    path_.phases.join(other.phases);
    std::erase_if(path_.assignments, [&](const Path::Assignment& assignment) {
      return std::ranges::count(other.assignments, assignment) == 0;
    });
    std::erase_if(path_.published,
                  [&](const Array* array) { return !other.published.contains(array); });
  }

  void follow_assignment(const Statement& statement) {
    const Node& target = *statement.operands[0];
    Known assigned = value(statement.operands[1]);
    if (target.variable != nullptr) {
      set(*target.variable, std::move(assigned));
      return;
    }
    Path::Assignment assignment(target.array, element_of(target));
    note_claim(statement.check, *target.array, assignment.second);
    if (statement.kind == Statement::Kind::atomic_add) {
      note_reading(*target.array, assignment.second);
      return;
    }
    note_touch(target, assignment.second, true);
    work_ += path_.assignments.size();
    if (std::ranges::count(path_.assignments, assignment) == 0)
      path_.assignments.push_back(std::move(assignment));
  }

  // Whether a test fails only for an element that is out of bounds, as that of `if (i <= n) x(i)`.
  bool is_bounds_test(const Known& test, const Path::Assignment& assignment) {
    const auto& [array, element] = assignment;
    std::vector<Linear> bounds = element;
    for (std::size_t axis = 0; axis < element.size(); ++axis)
      bounds.push_back(number(array->extents[axis]) - 1 - element[axis]);
    return test.is_exact && std::ranges::all_of(test.if_true, [&](const Linear& sum) {
             return std::ranges::count(bounds, sum) > 0;
           });
  }

  void follow_branch(const Statement& branch) {
    const Known test = value(branch.operands[0]);
    const int doubt = rules_out(test.if_true) || rules_out(test.if_false) ? 0 : 1;
    doubts_ += doubt;
    Path other = fork();
    assume(test.if_true);
    follow(branch.body);
    const bool is_left = escapes(branch);
    if (!is_left) {
      for (const Path::Assignment& assignment : path_.assignments) {
        if (std::ranges::count(other.assignments, assignment) == 0 &&
            is_bounds_test(test, assignment))
          other.assignments.push_back(assignment);
      }
    }
    std::swap(path_, other);
    assume(test.if_false);
    follow(branch.otherwise);
    join(std::move(other));
    if (!is_left) doubts_ -= doubt;
  }

  // Gives a counted loop's index its values. Returns whether it is certain to take them all.
  bool enter(const Statement& loop, const Linear& first) {
    constexpr Wide kMostSplit = 16;
    const Variable& index = *loop.progression[0]->variable;
    const Linear last = number(loop.progression[1]);
    const Linear step = number(loop.progression[2]);
    Facts& facts = path_.facts;
    const Interval all = values_of(index.type);
    const bool rises = facts.implies(step - 1);
    if (!rises && !facts.implies(Linear(-1) - step)) return false;
    if (step == Linear(1) && !facts.implies(Linear(all.high - 1) - last))
      return false;  // It wraps.
    const Wide sign = rises ? 1 : -1;
    const Linear distance = (last - first) * sign;
    facts.assume(distance);
    if (facts.is_impossible()) return false;
    if (distance.is_constant() && step.is_constant() && absolute(step.constant) <= INT32_MAX &&
        distance.constant < INT32_MAX) {
      const Wide count = (distance.constant / absolute(step.constant)) + 1;
      set_unknown(index,
                  {first + (sweep(count, Level::nothing, count <= kMostSplit) * step.constant)});
      return true;
    }
    const Linear own = algebra_.fresh(all, facts);
    facts.assume((own - first) * sign);
    facts.assume((last - own) * sign);
    if (step.is_constant() && absolute(step.constant) > 1 && index.type == Type::int32) {
      const Wide most = std::clamp<Wide>(facts.range(distance).high, 0, UINT32_MAX);
      const Linear laps = algebra_.fresh({0, most / absolute(step.constant)}, facts);
      conflicts_.define(own.terms.front().first, first + (laps * step.constant));
    }
    set_unknown(index, {own});
    return false;
  }

  // Forgets the variables that a loop assigns. Returns how often it assigns `index`.
  int forget_assigned(const Statement& loop, const Variable* index = nullptr) {
    int steps = 0;
    for_each_statement(loop.body, [&](const Statement& inner) {
      if (inner.kind != Statement::Kind::assign || inner.operands[0]->variable == nullptr) return;
      path_.variables[inner.operands[0]->variable->id] = nullptr;
      steps += inner.operands[0]->variable == index ? 1 : 0;
    });
    return steps;
  }

  // The end of one lap and the start of the next lie between the same barriers. This follows that
  // start, only for its accesses.
  void look_ahead(const Statement& loop) {
    if (launch_.claimed.empty()) return;
    const Proof proof = proof_;
    Path end = fork();
    is_looking_ahead_ = true;
    assume(value(loop.operands[0]).if_true);
    path_.phases = conflicts_.branch_off(path_.phases);
    follow(loop.body);
    is_looking_ahead_ = false;
    path_ = std::move(end);
    proof_ = proof;
  }

  void follow_loop(const Statement& loop) {
    const Variable* const index =
        loop.progression.empty() ? nullptr : loop.progression[0]->variable;
    const Linear first = index != nullptr ? number(loop.progression[0]) : Linear();
    const int steps = forget_assigned(loop, index);
    const Conflicts::Mark start = conflicts_.mark();
    value(loop.operands[0]);
    forget_assigned(loop);
    Path after = fork();
    const bool waits = launch_.has_barriers && holds_barrier(loop);
    if (waits) path_.phases = conflicts_.branch_off(path_.phases);
    const Unknown before = algebra_.unknowns();
    const bool is_swept = steps == 1 && enter(loop, first);
    const Unknown entered = algebra_.unknowns();
    ++doubts_;
    follow(loop.body);
    if (!escapes(loop)) --doubts_;
    if (!path_.facts.is_impossible() && path_.phases.barriers > after.phases.barriers) {
      look_ahead(loop);
    } else if (!path_.facts.is_impossible()) {
      conflicts_.mix_laps(start, after.phases);
    }
    if (is_swept && !path_.facts.is_impossible()) after.phases = path_.phases;
    after.phases.join(path_.phases);
    for (const Path& left : std::exchange(exits_[loop.label], {})) after.phases.join(left.phases);
    if (is_swept && std::ranges::none_of(loop.body, escapes)) {
      for (auto digit = sweeps_.lower_bound(before); digit != sweeps_.lower_bound(entered); ++digit)
        digit->second.level = Level::thread;
      after.assignments = std::move(path_.assignments);
    }
    path_ = std::move(after);
  }

  void follow_exit(int label) {
    Path& left = exits_[label].emplace_back(fork());
    if (launch_.has_barriers && !program_.divergence.labels.contains(label))
      left.phases = conflicts_.branch_off(left.phases);
    path_.facts.assume(-1);
  }

  void follow_barrier() {
    path_.phases = conflicts_.after_barrier(path_.phases);
    for (const Array* const array : launch_.arrays) {
      if (array->storage == Array::Storage::shared && is_full(*array, Level::workgroup))
        path_.published.insert(array);
    }
    if (is_looking_ahead_) path_.facts.assume(-1);
  }

  void follow(const Statement& statement) {
    using enum Statement::Kind;
    if (statement.kind == assign || statement.kind == atomic_add) {
      follow_assignment(statement);
    } else if (statement.kind == branch) {
      follow_branch(statement);
    } else if (statement.kind == loop) {
      follow_loop(statement);
    } else if (statement.kind == block) {
      follow(statement.body);
      for (Path& left : std::exchange(exits_[statement.label], {})) join(std::move(left));
    } else if (statement.kind == exit) {
      follow_exit(statement.label);
    } else {
      follow_barrier();
    }
  }

  void follow(const Block& block) {
    for (const Statement& statement : block) {
      if (!path_.facts.is_impossible() && !is_spent()) follow(statement);
    }
  }

  const Program& program_;
  const Launch& launch_;
  std::span<const std::int64_t> inputs_;
  Algebra algebra_;
  Conflicts conflicts_{launch_, algebra_};
  std::vector<Linear> places_;     // The values of the launch's counters.
  Linear thread_;                  // A cooperative kernel's.
  std::vector<Unknown> counters_;  // All that are in those.
  bool is_looking_ahead_ = false;
  std::vector<Touch> touches_;
  int doubts_ = 0;  // The open conditions that decide whether this point is reached.
  Path path_;
  std::map<int, std::vector<Path>> exits_;  // By label.
  std::map<Unknown, Sweep> sweeps_;
  std::size_t work_ = 0;
  Proof proof_;
};

}  // namespace

Proof prove(const Program& program, const Launch& launch, std::span<const std::int64_t> inputs) {
  return Prover(program, launch, inputs).run();
}

}  // namespace sporkle::compiler::ir
