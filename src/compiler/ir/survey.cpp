#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "compiler/ir/program.hpp"

namespace sporkle::compiler::ir {
namespace {

struct ById {
  bool operator()(const auto* a, const auto* b) const { return a->id < b->id; }
};
using Variables = std::set<const Variable*, ById>;

struct Uses {
  Variables variables;
  Variables assigned;
  std::set<const Array*, ById> arrays;
  std::set<const Array*> stored;
  std::set<const Array*, ById> claimed;

  void add(const Expr& expr) {
    for_each_node(expr, [this](const Expr& node) {
      if (node->variable != nullptr) variables.insert(node->variable);
      if (node->array != nullptr && node->check != nullptr) claimed.insert(node->array);
      if (node->array == nullptr || !arrays.insert(node->array).second) return;
      for (const Expr& bound : node->array->lower_bounds) add(bound);
      for (const Expr& extent : node->array->extents) add(extent);
    });
  }
};

Uses find_uses(Launch& launch) {
  Uses uses;
  for (const Expr& count : launch.counts) uses.add(count);
  for_each_statement(launch.body, [&](const Statement& statement) {
    launch.has_loops |= statement.kind == Statement::Kind::loop;
    launch.has_barriers |= statement.kind == Statement::Kind::barrier;
    const Node* const target =
        statement.kind <= Statement::Kind::atomic_add ? statement.operands[0].get() : nullptr;
    if (target != nullptr && target->variable != nullptr) uses.assigned.insert(target->variable);
    if (target != nullptr && target->array != nullptr) launch.written.insert(target->array);
    if (statement.kind == Statement::Kind::assign) uses.stored.insert(statement.operands[0]->array);
    if (statement.kind == Statement::Kind::atomic_add)
      launch.atomic.insert(statement.operands[0]->array);
    if (statement.check != nullptr) uses.claimed.insert(statement.operands[0]->array);
    for (const Expr& operand : statement.operands) {
      uses.add(operand);
      for_each_node(operand, [&](const Expr& node) {
        if (node.get() != target || &operand != statement.operands.data())
          launch.read.insert(node->array);
      });
    }
  });
  return uses;
}

void place_scalars(Launch& launch, Uses& uses, const Program& program) {
  for (const Variable* const counter : launch.counters) uses.variables.erase(counter);
  if (program.thread != nullptr) uses.variables.erase(program.thread);
  for (const Reduction& reduction : launch.reductions) {
    uses.variables.erase(reduction.accumulator);
    launch.results.push_back({reduction.result, program.resident_words.at(reduction.result)});
  }
  for (const Variable* const variable : uses.variables) {
    const bool is_assigned = uses.assigned.contains(variable);
    const auto resident = program.resident_words.find(variable);
    if (variable->is_private || (is_assigned && !launch.counters.empty())) {
      launch.privates.push_back(variable);
    } else if (resident != program.resident_words.end()) {
      launch.residents.push_back({variable, resident->second});
      if (is_assigned) launch.results.push_back(launch.residents.back());
    } else {
      launch.inputs.push_back({variable, launch.block_words});
      launch.block_words += bits_of(variable->type) / 32;
    }
  }
}

bool host_knows(const Expr& expr, const Launch& launch) {
  return !any_node(expr, [&](const Node& node) {
    return node.array != nullptr ||
           (node.variable != nullptr && std::ranges::count(launch.counters, node.variable) == 0 &&
            std::ranges::count(launch.inputs, node.variable, &Field::variable) == 0);
  });
}

Expr operations_of(const Block& block, const Launch& launch) {
  constexpr int kGuessedTrips = 32;
  constexpr int kMostTerms = 64;
  std::int64_t plain = 0;
  Expr looped = whole(0, Type::real64);
  for (const Statement& statement : block) {
    for (const Expr& operand : statement.operands) plain += operand->size;
    if (statement.body.empty() || looped->depth > kMostTerms) continue;
    Expr inner = operations_of(statement.body, launch) + operations_of(statement.otherwise, launch);
    if (statement.kind == Statement::Kind::loop) {
      const bool is_known = statement.trips && host_knows(statement.trips, launch);
      inner = inner * convert(is_known ? statement.trips : integer(kGuessedTrips), Type::real64);
    }
    looped = looped + inner;
  }
  // About half of the nodes are names and constants.
  return looped + whole(plain / 2, Type::real64);
}

void find_certain_accesses(const Expr& expr, Launch& launch) {
  if (expr->array != nullptr && !expr->operands.empty()) {
    const auto known = [&](const Expr& each) { return host_knows(each, launch); };
    if (std::ranges::all_of(expr->operands, known) &&
        std::ranges::all_of(expr->array->extents, known) &&
        std::ranges::all_of(expr->array->lower_bounds, known))
      launch.certain_accesses.push_back(expr);
  }
  const bool is_lazy = expr->op == Op::select || expr->op == Op::and_ || expr->op == Op::or_;
  for (const Expr& operand : std::span(expr->operands).first(is_lazy ? 1 : expr->operands.size()))
    find_certain_accesses(operand, launch);
}

}  // namespace

std::size_t Launch::owners_word(const Array& array) const {
  return static_cast<std::size_t>(block_words + 1 +
                                  (2 * (std::ranges::find(claimed, &array) - claimed.begin())));
}

std::optional<std::size_t> Launch::carries_word(const Array& array) const {
  const auto found = std::ranges::find(carried, &array);
  if (found == carried.end()) return std::nullopt;
  return static_cast<std::size_t>(block_words + (found - carried.begin())) +
         (claimed.empty() ? 0 : 1 + (2 * claimed.size()));
}

void survey(Launch& launch, const Program& program) {
  Uses uses = find_uses(launch);
  place_scalars(launch, uses, program);
  launch.claimed.assign(uses.claimed.begin(), uses.claimed.end());
  for (const Array* const array : uses.arrays)
    (array->is_buffer() ? launch.buffers : launch.arrays).push_back(array);
  if (launch.buffers.size() > Launch::kMostBuffers) {
    refuse(launch.at, "one launch may use at most {} arrays and output scalars; this uses {}",
           Launch::kMostBuffers,
           fmt::join(launch.buffers | std::views::transform(&Array::name), ", "));
  }
  for (const Array* const array : launch.buffers) {
    if (is_real(array->type) && launch.atomic.contains(array) && !uses.stored.contains(array))
      launch.carried.push_back(array);
  }
  constexpr std::int64_t kMostLocalElements = 65536;
  std::int64_t elements = 0;
  for (const Array* const array : launch.arrays) elements += array->size();
  if (elements > kMostLocalElements)
    refuse(
        launch.at,
        "the local, shared and constant arrays of one launch may have at most {} elements in all",
        kMostLocalElements);
  launch.operations = operations_of(launch.body, launch);
  for (const Statement& statement : launch.body) {
    for (const Expr& operand : statement.operands)
      find_certain_accesses(unchecked(operand), launch);
  }
}

}  // namespace sporkle::compiler::ir
