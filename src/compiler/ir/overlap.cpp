#include "compiler/ir/overlap.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

namespace sporkle::compiler::ir {
namespace {

using Counters = std::span<const Unknown>;
using Suspects = std::set<std::pair<Iteration, Iteration>>;  // A writer, and a reader.

std::size_t index_in(Counters counters, Unknown unknown) {
  return static_cast<std::size_t>(std::ranges::find(counters, unknown) - counters.begin());
}

bool follows_counters(const Touch& touch, Counters counters) {
  return std::ranges::all_of(touch.element, [&](const Linear& offset) {
    return std::ranges::all_of(offset.terms, [&](const Linear::Term& term) {
      return index_in(counters, term.first) < counters.size();
    });
  });
}

Wide value_in(const Iteration& iteration, const Linear& offset, Counters counters) {
  Wide value = offset.constant;
  for (const auto& [unknown, factor] : offset.terms)
    value += factor * iteration[index_in(counters, unknown)];
  return value;
}

// The first two, the middle one and the last, along the diagonal. Then, from the first, the
// next and the last along each axis.
std::vector<Iteration> samples_of(const Touch& touch) {
  std::vector<Iteration> samples(4);
  for (const auto& [low, high] : touch.counters) {
    for (std::size_t index = 0;
         const Wide value : {low, std::min(low + 1, high), (low + high) / 2, high})
      samples[index++].push_back(value);
  }
  for (std::size_t axis = 0; axis < touch.counters.size(); ++axis) {
    const auto [low, high] = touch.counters[axis];
    for (const Wide value : {std::min(low + 1, high), high}) {
      Iteration sample = samples.front();
      sample[axis] = value;
      samples.push_back(std::move(sample));
    }
  }
  return samples;
}

// An iteration in which `touch` reaches the element that `other` does in `given`. Counters are read
// off each offset as digits are, from the largest.
std::optional<Iteration> meeting(const Touch& touch, const Touch& other, const Iteration& given,
                                 Counters counters) {
  Iteration found(counters.size());
  std::ranges::transform(touch.counters, found.begin(), &Interval::low);
  const auto gap = [&](std::size_t axis) {
    return value_in(given, other.element[axis], counters) -
           value_in(found, touch.element[axis], counters);
  };
  for (std::size_t axis = 0; axis < touch.element.size(); ++axis) {
    std::vector<Linear::Term> terms = touch.element[axis].terms;
    std::ranges::sort(terms, {}, [](const Linear::Term& term) { return -absolute(term.second); });
    for (const auto& [unknown, factor] : terms) {
      const std::size_t index = index_in(counters, unknown);
      const auto [low, high] = touch.counters[index];
      found[index] = std::clamp(found[index] + (gap(axis) / factor), low, high);
    }
  }
  for (std::size_t axis = 0; axis < touch.element.size(); ++axis) {
    if (gap(axis) != 0) return std::nullopt;
  }
  return found;
}

void add_suspects(const Touch& store, const Touch& load, Counters counters, Suspects& suspects) {
  for (const Iteration& reader : samples_of(load)) {
    if (const auto writer = meeting(store, load, reader, counters); writer && *writer != reader)
      suspects.emplace(*writer, reader);
  }
  for (const Iteration& writer : samples_of(store)) {
    if (const auto reader = meeting(load, store, writer, counters); reader && *reader != writer)
      suspects.emplace(writer, *reader);
  }
}

// An element that the reader stores to as well is left to its claims.
const Node* load_of_written(std::span<const Touch> writer, std::span<const Touch> reader) {
  for (const Touch& load : reader) {
    if (load.is_store || !load.is_certain || !follows_counters(load, {})) continue;
    const auto stores_it = [&](const Touch& touch) {
      return touch.is_store && touch.access->array == load.access->array &&
             touch.element == load.element;
    };
    const auto must_store_it = [&](const Touch& each) {
      return each.is_certain && stores_it(each);
    };
    if (std::ranges::any_of(writer, must_store_it) && std::ranges::none_of(reader, stores_it))
      return load.access;
  }
  return nullptr;
}

}  // namespace

const Node* find_overlap(std::span<const Touch> touches, Counters counters,
                         const std::function<std::vector<Touch>(const Iteration&)>& touches_of) {
  constexpr std::size_t kMostSuspects = 16;
  Suspects suspects;
  for (const Touch& store : touches) {
    if (!store.is_store || !follows_counters(store, counters)) continue;
    for (const Touch& load : touches) {
      if (!load.is_store && load.access->array == store.access->array &&
          suspects.size() < kMostSuspects && follows_counters(load, counters))
        add_suspects(store, load, counters, suspects);
    }
  }
  for (const auto& [writer, reader] : suspects) {
    if (const Node* const load = load_of_written(touches_of(writer), touches_of(reader)))
      return load;
  }
  return nullptr;
}

}  // namespace sporkle::compiler::ir
