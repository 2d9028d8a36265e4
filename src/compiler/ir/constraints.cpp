#include "compiler/ir/constraints.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>
#include <span>
#include <utility>

namespace sporkle::compiler::ir {
namespace {

// Of a modest sum's factors.
Wide common_divisor(std::span<const Linear::Term> terms) {
  std::int64_t divisor = 0;
  for (const auto& [unknown, factor] : terms)
    divisor = std::gcd(divisor, static_cast<std::int64_t>(factor));
  return divisor;
}

// Rounding the constant down loses no integer solution of an inequality.
Linear divided(Linear sum, Wide divisor) {
  for (Linear::Term& term : sum.terms) term.second /= divisor;
  sum.constant = floor_quotient(sum.constant, divisor);
  return sum;
}

Wide factor_in(const Linear& sum, Unknown unknown) {
  const auto found = std::ranges::find(sum.terms, unknown, &Linear::Term::first);
  return found != sum.terms.end() ? found->second : 0;
}

// The one whose elimination makes the fewest inequalities. Factors of 1 lose nothing, so go first.
Unknown easiest_in(std::span<const Linear> inequalities) {
  struct Bounds {
    std::int64_t lower = 0;
    std::int64_t upper = 0;
    bool is_exact = true;
  };
  std::map<Unknown, Bounds> bounds;
  for (const Linear& sum : inequalities) {
    for (const auto& [unknown, factor] : sum.terms) {
      Bounds& own = bounds[unknown];
      ++(factor > 0 ? own.lower : own.upper);
      own.is_exact &= absolute(factor) == 1;
    }
  }
  return std::ranges::min_element(bounds, {},
                                  [](const auto& entry) {
                                    return std::pair(!entry.second.is_exact,
                                                     entry.second.lower * entry.second.upper);
                                  })
      ->first;
}

// Fourier-Motzkin elimination: each lower bound is put against each upper one.
std::vector<Linear> without(Unknown unknown, std::span<const Linear> inequalities) {
  std::vector<Linear> rest;
  for (const Linear& sum : inequalities) {
    const Wide factor = factor_in(sum, unknown);
    if (factor == 0) rest.push_back(sum);
    if (factor <= 0) continue;
    for (const Linear& upper : inequalities) {
      if (const Wide other = factor_in(upper, unknown); other < 0)
        rest.push_back((sum * -other) + (upper * factor));
    }
  }
  return rest;
}

}  // namespace

// Leaving out a constraint that is too large only lets in more solutions.
void Constraints::equate(const Linear& sum) {
  if (sum.is_modest()) equations_.push_back(sum);
}

void Constraints::require(const Linear& sum) {
  if (!sum.is_modest()) return;
  if (std::ranges::count(inequalities_, sum * -1) > 0) equate(sum);
  inequalities_.push_back(sum);
}

void Constraints::bound(const Linear& sum, Interval range) {
  require(sum - range.low);
  require(Linear(range.high) - sum);
}

// Divides each by its factors' common divisor. Returns false if one has no solution.
bool Constraints::reduce_equations() {
  return std::ranges::all_of(std::exchange(equations_, {}), [this](const Linear& sum) {
    if (!sum.is_modest()) return true;
    const Wide divisor = common_divisor(sum.terms);
    if ((divisor == 0 ? sum.constant : sum.constant % divisor) != 0) return false;
    if (divisor != 0) equations_.push_back(divided(sum, divisor));
    return true;
  });
}

// Where the small terms can make only one multiple of the large ones' divisor, as the last digits
// of a number can, each part is an equation of its own. Where they can make none, those two have no
// solution.
bool Constraints::split_an_equation(const Facts& ranges) {
  for (Linear& sum : equations_) {
    const std::vector<Linear::Term> terms = smallest_first(sum.terms);
    Linear small = sum.constant;
    for (std::size_t count = 1; count < terms.size(); ++count) {
      small = small + Linear::of(terms[count - 1].first, terms[count - 1].second);
      const Wide unit = common_divisor(std::span(terms).subspan(count));
      const auto [low, high] = ranges.rough_range(small);
      const Wide multiple = floor_quotient(high, unit) * unit;
      if (multiple - unit >= low) continue;
      sum = sum - (small - multiple);
      equations_.push_back(small - multiple);
      return true;
    }
  }
  return false;
}

// An unknown whose factor is 1 is replaced by the rest of its equation. Else this is a step of
// Euclid's algorithm, towards such a factor. Narrow unknowns stay, since their ranges tell more.
void Constraints::eliminate_an_unknown(const Facts& ranges, std::vector<Linear>& sums) {
  const auto rank = [&](const Linear::Term& term) {
    const auto [low, high] = ranges.range_of(term.first);
    return std::pair(absolute(term.second), low - high);
  };
  const auto best_of = [&](const Linear& sum) { return std::ranges::min(sum.terms, {}, rank); };
  const Linear& chosen = *std::ranges::min_element(
      equations_, {}, [&](const Linear& sum) { return rank(best_of(sum)); });
  const auto [unknown, factor] = best_of(chosen);
  const Linear equation = chosen * (factor > 0 ? 1 : -1);

  Linear shift = floor_quotient(equation.constant, absolute(factor));
  for (const auto& [other, its_factor] : equation.terms) {
    if (other != unknown || absolute(factor) == 1)
      shift = shift + (Linear::of(other) * floor_quotient(its_factor, absolute(factor)));
  }
  for (std::vector<Linear>* const list : {&equations_, &inequalities_, &sums}) {
    for (Linear& sum : *list) {
      if (const Wide own = factor_in(sum, unknown); own != 0) sum = sum - (shift * own);
    }
  }
  std::erase_if(inequalities_, [](const Linear& sum) { return !sum.is_modest(); });
}

bool Constraints::contradict(std::vector<Linear> inequalities) {
  constexpr std::size_t kMostInequalities = 400;
  while (effort_ > 0) {
    effort_ -= std::ssize(inequalities);
    std::map<std::vector<Linear::Term>, Linear> tightest;
    for (const Linear& sum : inequalities) {
      if (sum.is_constant() && sum.constant < 0) return true;
      if (sum.is_constant() || !sum.is_modest()) continue;
      const Linear reduced = divided(sum, common_divisor(sum.terms));
      Linear& kept = tightest.try_emplace(reduced.terms, reduced).first->second;
      kept.constant = std::min(kept.constant, reduced.constant);
    }
    if (tightest.empty() || tightest.size() > kMostInequalities) return false;
    inequalities.clear();
    for (auto& [terms, sum] : tightest) inequalities.push_back(std::move(sum));
    inequalities = without(easiest_in(inequalities), inequalities);
  }
  return false;
}

bool Constraints::force_zero(std::vector<Linear> sums) {
  while (reduce_equations()) {
    effort_ -= std::ssize(inequalities_) + 1;
    if (effort_ <= 0 || !std::ranges::all_of(sums, &Linear::is_modest)) return false;
    if (equations_.empty()) {
      const auto rules_out = [&](const Linear& sum) {
        std::vector<Linear> all = inequalities_;
        all.push_back(sum);
        return contradict(std::move(all));
      };
      return std::ranges::all_of(sums, [&](const Linear& sum) {
        return sum == Linear() || (rules_out(sum - 1) && rules_out(Linear(-1) - sum));
      });
    }
    Facts ranges;
    for (const Linear& sum : inequalities_) {
      if (sum.terms.size() <= 1) ranges.assume(sum);
    }
    if (ranges.is_impossible()) break;
    if (!split_an_equation(ranges)) eliminate_an_unknown(ranges, sums);
  }
  return true;
}

}  // namespace sporkle::compiler::ir
