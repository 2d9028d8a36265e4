#include "compiler/ir/linear.hpp"

#include <cstdint>

namespace sporkle::compiler::ir {
namespace {

constexpr Interval kAnyInteger{INT64_MIN, INT64_MAX};
constexpr std::size_t kMostRelations = 32;
constexpr int kRelationsAtOnce = 2;

}  // namespace

Linear Linear::of(Unknown unknown, Wide factor) {
  Linear sum;
  sum.terms.emplace_back(unknown, factor);
  return sum;
}

bool Linear::is_modest() const {
  constexpr std::size_t kMostTerms = 32;
  return terms.size() <= kMostTerms && absolute(constant) <= Wide{1} << 66 &&
         std::ranges::all_of(
             terms, [](const Term& term) { return absolute(term.second) <= Wide{1} << 40; });
}

Linear operator+(const Linear& a, const Linear& b) {
  Linear sum(a.constant + b.constant);
  sum.terms.reserve(a.terms.size() + b.terms.size());
  auto next = b.terms.begin();
  for (auto [unknown, factor] : a.terms) {
    while (next != b.terms.end() && next->first < unknown) sum.terms.push_back(*next++);
    if (next != b.terms.end() && next->first == unknown) factor += (next++)->second;
    if (factor != 0) sum.terms.emplace_back(unknown, factor);
  }
  sum.terms.insert(sum.terms.end(), next, b.terms.end());
  return sum;
}

Linear operator-(const Linear& a, const Linear& b) {
  return a + (b * -1);
}

Linear operator*(Linear a, Wide factor) {
  if (factor == 0) return {};
  a.constant *= factor;
  for (Linear::Term& term : a.terms) term.second *= factor;
  return a;
}

std::vector<Linear::Term> smallest_first(std::vector<Linear::Term> terms) {
  std::ranges::sort(terms, {}, [](const Linear::Term& term) { return absolute(term.second); });
  return terms;
}

void Facts::bound(Unknown unknown, Interval range) {
  if (unknown >= ranges_.size()) ranges_.resize(unknown + 1, kAnyInteger);
  Interval& known = ranges_[unknown];
  const Interval both{std::max(known.low, range.low), std::min(known.high, range.high)};
  if (both.low > both.high) {
    is_impossible_ = true;
  } else {
    known = both;
  }
}

void Facts::assume(const Linear& sum) {
  if (!sum.is_modest()) return;
  const Interval whole = rough_range(sum);
  if (whole.low >= 0) return;
  if (implies(Linear(-1) - sum)) {
    is_impossible_ = true;
    return;
  }
  // No term can fall further below its greatest value than the sum's greatest is above zero.
  for (const auto& [unknown, factor] : sum.terms) {
    const auto [low, high] = range_of(unknown);
    const Wide slack = whole.high / absolute(factor);
    bound(unknown, factor > 0 ? Interval{high - slack, high} : Interval{low, low + slack});
  }
  if (sum.terms.size() < 2 || std::ranges::count(relations_, sum) > 0) return;
  if (relations_.size() == kMostRelations) relations_.erase(relations_.begin());
  relations_.push_back(sum);
}

void Facts::keep_common(const Facts& other) {
  for (Unknown unknown = 0; unknown < ranges_.size(); ++unknown)
    ranges_[unknown] = ranges_[unknown].hull(other.range_of(unknown));
  std::erase_if(relations_,
                [&](const Linear& sum) { return std::ranges::count(other.relations_, sum) == 0; });
}

Interval Facts::range_of(Unknown unknown) const {
  return unknown < ranges_.size() ? ranges_[unknown] : kAnyInteger;
}

Interval Facts::rough_range(const Linear& sum) const {
  Interval whole{sum.constant, sum.constant};
  for (const auto& [unknown, factor] : sum.terms) {
    const auto [low, high] = range_of(unknown);
    whole.low += factor * (factor > 0 ? low : high);
    whole.high += factor * (factor > 0 ? high : low);
  }
  return whole;
}

// Taking away a relation makes a sum no greater, and may rid it of unknowns.
Wide Facts::least(const Linear& sum, int relations) const {
  Wide best = rough_range(sum).low;
  if (relations == 0) return best;
  for (const Linear& relation : relations_) {
    for (const auto& [unknown, factor] : relation.terms) {
      const auto own = std::ranges::find(sum.terms, unknown, &Linear::Term::first);
      if (own == sum.terms.end() || (own->second > 0) != (factor > 0) || own->second % factor != 0)
        continue;
      const Linear rest = sum - (relation * (own->second / factor));
      if (rest.is_modest()) best = std::max(best, least(rest, relations - 1));
      break;
    }
  }
  return best;
}

Interval Facts::range(const Linear& sum) const {
  return {least(sum, kRelationsAtOnce), -least(sum * -1, kRelationsAtOnce)};
}

bool Facts::implies(const Linear& sum) const {
  return rough_range(sum).low >= 0 || least(sum, kRelationsAtOnce) >= 0;
}

}  // namespace sporkle::compiler::ir
