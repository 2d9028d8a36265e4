#include "compiler/ir/conflicts.hpp"

#include <algorithm>
#include <utility>

#include "compiler/ir/constraints.hpp"

namespace sporkle::compiler::ir {

/// What must hold for two threads to reach one element. Each has its own copy of the unknowns, but
/// for those that are the same in both.
class Conflicts::Meeting {
 public:
  Meeting(const Conflicts& all, const Access& first, const Access& second, bool is_in_workgroup,
          std::ptrdiff_t& effort)
      : all_(all),
        facts_{&first.facts, &second.facts},
        is_in_workgroup_(is_in_workgroup),
        next_(2 * all.algebra_.unknowns()),
        constraints_(effort) {
    for (std::size_t axis = 0; axis < first.element.size(); ++axis)
      constraints_.equate(copy_of(first.element[axis], 0) - copy_of(second.element[axis], 1));
    for (const std::size_t side : {0, 1}) {
      for (const Linear& relation : facts_.at(side)->relations())
        constraints_.require(copy_of(relation, side));
      // A test of a remainder, such as that of a colour, leaves no relation but only a range.
      for (const auto& [unknown, name] : all.algebra_.names()) {
        const auto [low, high] = facts_.at(side)->range_of(unknown);
        if (name->op == Op::remainder && high - low < name->operands.back().constant - 1)
          copy_of(Linear::of(unknown), side);
      }
      effort -= std::ssize(all.algebra_.names());
    }
  }

  /// Whether the two are certain to have the same of each of these.
  bool agree_in(std::span<const Linear> counters) {
    std::vector<Linear> gaps;
    gaps.reserve(counters.size());
    for (const Linear& counter : counters)
      gaps.push_back(copy_of(counter, 0) - copy_of(counter, 1));
    while (!undescribed_.empty()) {
      const auto [unknown, side] = undescribed_.back();
      undescribed_.pop_back();
      describe(unknown, side);
    }
    return constraints_.force_zero(std::move(gaps));
  }

 private:
  // A function of what is the same in both is the same too.
  bool is_common(Unknown unknown, int depth = 0) {
    constexpr int kDeepest = 32;
    if (const auto known = common_.find(unknown); known != common_.end()) return known->second;
    const Algebra::Name* const name = all_.algebra_.name_of(unknown);
    const auto is_common_sum = [&](const Linear& sum) {
      return std::ranges::all_of(
          sum.terms, [&](const Linear::Term& term) { return is_common(term.first, depth + 1); });
    };
    const bool answer =
        (is_in_workgroup_ && all_.shared_.contains(unknown)) ||
        (name != nullptr && depth < kDeepest && std::ranges::all_of(name->operands, is_common_sum));
    return common_[unknown] = answer;
  }

  Linear copy_of(const Linear& sum, std::size_t side) {
    constexpr std::size_t kMostDescribed = 256;
    Linear copy = sum;
    for (auto& [unknown, factor] : copy.terms) {
      if (met_.size() < kMostDescribed && met_.emplace(unknown, side).second)
        undescribed_.emplace_back(unknown, side);
      unknown = (2 * unknown) + (is_common(unknown) ? 0 : side);
    }
    return copy;
  }

  void describe(Unknown unknown, std::size_t side) {
    const Linear own = copy_of(Linear::of(unknown), side);
    constraints_.bound(own, facts_.at(side)->range_of(unknown));
    if (const auto found = all_.definitions_.find(unknown); found != all_.definitions_.end())
      constraints_.equate(own - copy_of(found->second, side));
    const Algebra::Name* const name = all_.algebra_.name_of(unknown);
    if (name == nullptr || name->op == Op::load) return;
    const Linear& b = name->operands.back();
    const Linear a = copy_of(name->operands.front(), side);
    const bool is_by_constant = b.is_constant() && b.constant > 0 && b.constant <= INT32_MAX;
    const Linear any = Linear::of(next_++);
    if (name->op == Op::checked) {
      constraints_.equate(own - a);  // Else there is a fault already.
    } else if (name->op == Op::remainder && is_by_constant) {
      constraints_.equate(a - own - (any * b.constant));
    } else if (name->op == Op::divide && is_by_constant) {
      const Wide least = facts_.at(side)->implies(name->operands.front()) ? 0 : 1 - b.constant;
      constraints_.bound(any, {least, b.constant - 1});
      constraints_.equate(a - (own * b.constant) - any);
    } else if (name->op == Op::add && name->type == Type::int32) {
      constraints_.equate(a + copy_of(b, side) - own - (any * (Wide{1} << 32)));
    }
  }

  const Conflicts& all_;
  std::array<const Facts*, 2> facts_;
  bool is_in_workgroup_;
  Unknown next_;
  Constraints constraints_;
  std::map<Unknown, bool> common_;
  std::set<std::pair<Unknown, std::size_t>> met_;
  std::vector<std::pair<Unknown, std::size_t>> undescribed_;
};

void Phases::join(const Phases& other) {
  possible.insert(other.possible.begin(), other.possible.end());
  barriers = std::min(barriers, other.barriers);
}

void Conflicts::add(const Check& check, const Array& array, Element element, Facts facts,
                    Phases phases) {
  accesses_[&array].push_back({&check, std::move(element), std::move(facts), std::move(phases)});
}

void Conflicts::share(const Linear& value) {
  for (const auto& [unknown, factor] : value.terms) shared_.insert(unknown);
}

Phases Conflicts::new_phase(int barriers) {
  classes_.push_back(classes_.size());
  return {{classes_.back()}, barriers};
}

Phases Conflicts::after_barrier(const Phases& before) {
  return new_phase(before.barriers + 1);
}

Phases Conflicts::branch_off(const Phases& before) {
  Phases own = new_phase(before.barriers);
  for (auto& [array, accesses] : accesses_) {
    for (Access& access : accesses) {
      if (overlap(access.phases, before)) access.phases.join(own);
    }
  }
  return own;
}

void Conflicts::mix_laps(const Mark& start, const Phases& head) {
  shared_.erase(shared_.lower_bound(start.unknowns), shared_.end());
  if (start.phases == classes_.size()) return;
  std::set<std::size_t> mixed(classes_.begin() + static_cast<std::ptrdiff_t>(start.phases),
                              classes_.end());
  for (const std::size_t phase : head.possible) mixed.insert(classes_[phase]);
  std::ranges::replace_if(
      classes_, [&](std::size_t each) { return mixed.contains(each); }, *mixed.begin());
}

bool Conflicts::overlap(const Phases& a, const Phases& b) const {
  const auto class_of = [this](std::size_t phase) { return classes_[phase]; };
  return std::ranges::find_first_of(a.possible, b.possible, {}, class_of, class_of) !=
         a.possible.end();
}

std::set<const Check*> Conflicts::unproven(std::span<const Linear> counters,
                                           const Linear& thread) const {
  std::ptrdiff_t effort = 2'000'000;
  // Without barriers, the threads of a workgroup are as much apart as any.
  std::vector<Linear> strangers(counters.begin(), counters.end());
  if (!launch_.has_barriers) strangers.push_back(thread);

  const auto may_race = [&](const Array& array, const Access& a, const Access& b) {
    if (--effort <= 0) return true;
    if (array.is_buffer() && conflict(a.check->use, b.check->use) &&
        !Meeting(*this, a, b, false, effort).agree_in(strangers))
      return true;
    return (!array.is_buffer() || launch_.has_barriers) &&
           conflict(a.check->use_in_workgroup, b.check->use_in_workgroup) &&
           overlap(a.phases, b.phases) &&
           !Meeting(*this, a, b, true, effort).agree_in({&thread, 1});
  };
  // In a fixed order, since the effort may run out.
  std::set<const Check*> checks;
  for (const Array* const array : launch_.claimed) {
    const auto found = accesses_.find(array);
    if (found == accesses_.end()) continue;
    for (auto a = found->second.begin(); a != found->second.end(); ++a) {
      for (auto b = a; b != found->second.end(); ++b) {
        if (effort <= 0) {
          checks.insert(a->check);
          break;
        }
        if ((!checks.contains(a->check) || !checks.contains(b->check)) && may_race(*array, *a, *b))
          checks.insert({a->check, b->check});
      }
    }
  }
  return checks;
}

}  // namespace sporkle::compiler::ir
