#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "compiler/ir/program.hpp"

namespace sporkle::compiler::ir {
namespace {

// The scalars that a concurrent loop assigns are private to its iterations, so they have no value
// when one begins, or after the loop. Each maps to that loop's line.
using Undefined = std::map<const Variable*, int>;

void require_defined(const Expr& expr, const Undefined& undefined, bool is_in_loop) {
  for_each_node(expr, [&](const Expr& node) {
    const auto found = undefined.find(node->variable);
    if (found == undefined.end()) return;
    refuse(node->at,
           "'{0}' is assigned by the concurrent loop on line {1}, so it has no value {2}; name it "
           "there in reduce(...:{0}), local({0}) or local_init({0})",
           node->variable->name, found->second, is_in_loop ? "here" : "after it");
  });
}

const Node* target_of(const Statement& statement) {
  return statement.kind == Statement::Kind::assign ? statement.operands[0].get() : nullptr;
}

// A buffer that is written at the same places in every iteration, and read.
void refuse_shared_temporaries(const Statement& loop) {
  std::set<const Variable*> varying(loop.counters.begin(), loop.counters.end());
  const auto varies = [&](const Expr& expr) {
    return any_node(expr, [&](const Node& node) { return varying.contains(node.variable); });
  };
  std::vector<const Statement*> fixed_stores;
  std::map<const Array*, int> loads;
  for_each_statement(loop.body, [&](const Statement& statement) {
    const Node* const target = target_of(statement);
    if (target == nullptr) return;
    if (target->variable != nullptr && varies(statement.operands[1]))
      varying.insert(target->variable);
    if (target->array != nullptr && target->array->is_buffer() &&
        !varies(unchecked(statement.operands[0])))
      fixed_stores.push_back(&statement);
    --loads[target->array];
  });
  for_each_node(loop.body, [&](const Expr& node) { ++loads[node->array]; });
  for (const Statement* const store : fixed_stores) {
    const Node& target = *store->operands[0];
    const Array& array = *target.array;
    // An argument's element may be meant for the one iteration that a condition picks.
    const bool is_certain =
        std::ranges::any_of(loop.body, [&](const Statement& each) { return &each == store; }) &&
        std::ranges::all_of(unchecked(store->operands[0])->operands, &Node::is_constant);
    if (loads[&array] == 0 ||
        (array.storage == Array::Storage::argument && !array.extents.empty() && !is_certain))
      continue;
    refuse(target.at, "the iterations of the concurrent loop on line {} would all update this; {}",
           loop.at.line,
           array.storage == Array::Storage::scratch
               ? fmt::format("name it there in local({})", array.name)
               : "reduce a scalar, or use atomic_add");
  }
}

// As in x(i) = x(i - 1), for every i.
void refuse_reading_neighbours(const Statement& loop, const Node& stored, const Node& loaded) {
  bool is_neighbour = false;
  std::set<const Variable*> met;
  for (std::size_t axis = 0; axis < stored.operands.size(); ++axis) {
    const std::int64_t distance =
        std::abs(constant_difference(loaded.operands[axis], stored.operands[axis]).value_or(2));
    if (distance == 0 && stored.operands[axis]->is_constant()) continue;
    // Any other subscript may differ in the neighbour, as a red-black sweep's does.
    const auto counter =
        std::ranges::find(loop.counters, without_constant(stored.operands[axis])->variable);
    if (distance > 1 || counter == loop.counters.end() || !met.insert(*counter).second) return;
    if (distance == 0) continue;
    const Expr& count = loop.operands[counter - loop.counters.begin()];
    if (count->is_constant() && count->value.integer <= 1) return;
    is_neighbour = true;
  }
  if (is_neighbour)
    refuse(loaded.at,
           "another iteration of the concurrent loop on line {} writes this; read from a copy",
           loop.at.line);
}

void refuse_dependencies(const Statement& loop) {
  refuse_shared_temporaries(loop);
  for (const Statement& statement : loop.body) {
    const Node* const target = target_of(statement);
    if (target == nullptr || target->array == nullptr || !target->array->is_buffer()) continue;
    for_each_node(unchecked(statement.operands[1]), [&](const Expr& node) {
      if (node->array == target->array)
        refuse_reading_neighbours(loop, *unchecked(statement.operands[0]), *node);
    });
  }
}

// Within a concurrent loop, any assignment so far counts. Elsewhere, only one that is certain.
class Definitions {
 public:
  void follow(const Block& block, Undefined& undefined, bool is_in_loop) {
    for (const Statement& statement : block) {
      const Variable* const target =
          target_of(statement) != nullptr ? target_of(statement)->variable : nullptr;
      for (const Expr& operand : std::span(statement.operands).subspan(target != nullptr ? 1 : 0))
        require_defined(operand, undefined, is_in_loop);
      undefined.erase(target);
      if (is_in_loop) {
        follow(statement.body, undefined, true);
        follow(statement.otherwise, undefined, true);
      } else if (statement.kind == Statement::Kind::concurrent) {
        follow_concurrent(statement, undefined);
      } else if (statement.kind == Statement::Kind::exit) {
        at_exits_[statement.label].insert(undefined.begin(), undefined.end());
      } else if (!statement.body.empty() || !statement.otherwise.empty()) {
        follow_construct(statement, undefined);
      }
    }
  }

 private:
  void follow_concurrent(const Statement& loop, Undefined& undefined) {
    refuse_dependencies(loop);
    for_each_statement(loop.body, [&](const Statement& inner) {
      const Node* const target = target_of(inner);
      if (target != nullptr && target->variable != nullptr && !target->variable->is_private)
        undefined[target->variable] = loop.at.line;
    });
    Undefined inside = undefined;
    follow(loop.body, inside, true);
  }

  void follow_construct(const Statement& construct, Undefined& undefined) {
    Undefined taken = undefined;
    follow(construct.body, taken, false);
    follow(construct.otherwise, undefined, false);
    const std::size_t before = undefined.size();
    undefined.merge(taken);
    if (construct.kind == Statement::Kind::loop && undefined.size() > before) {
      require_defined(construct.operands[0], undefined, false);
      taken = undefined;
      follow(construct.body, taken, false);
    }
    undefined.merge(at_exits_[construct.label]);
  }

  std::map<int, Undefined> at_exits_;
};

}  // namespace

void refuse_races(const Program& program) {
  if (program.form == KernelForm::cooperative) return;
  Undefined undefined;
  Definitions().follow(program.body, undefined, false);
}

}  // namespace sporkle::compiler::ir
