#include <algorithm>
#include <map>
#include <set>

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

void refuse_shared_temporaries(const Statement& loop) {
  std::set<const Variable*> varying(loop.counters.begin(), loop.counters.end());
  const auto varies = [&](const Expr& expr) {
    return any_node(expr, [&](const Node& node) { return varying.contains(node.variable); });
  };
  std::map<const Array*, Location> fixed_stores;
  std::map<const Array*, int> loads;
  const std::function<void(const Block&, bool)> follow = [&](const Block& block,
                                                             bool is_conditional) {
    for (const Statement& statement : block) {
      if (statement.kind == Statement::Kind::assign) {
        const Expr& target = statement.operands[0];
        if (target->variable != nullptr && (is_conditional || varies(statement.operands[1])))
          varying.insert(target->variable);
        if (target->array != nullptr && target->array->is_buffer() && !varies(target))
          fixed_stores.emplace(target->array, target->at);
        --loads[target->array];
      }
      const bool depends = is_conditional || (statement.kind == Statement::Kind::branch &&
                                              varies(statement.operands[0]));
      follow(statement.body, depends);
      follow(statement.otherwise, depends);
    }
  };
  follow(loop.body, false);
  for_each_node(loop.body, [&](const Expr& node) { ++loads[node->array]; });
  for (const auto& [array, at] : fixed_stores) {
    // An argument's element may be meant for the one iteration that a condition picks.
    if (loads[array] > 0 && (array->storage == Array::Storage::scratch || array->extents.empty())) {
      refuse(at,
             "the iterations of the concurrent loop on line {1} would all update this; name '{0}' "
             "there in reduce(...:{0}) or local({0})",
             array->name, loop.at.line);
    }
  }
}

void follow_definitions(const Block& block, Undefined& undefined, bool is_in_loop);

void follow_concurrent(const Statement& loop, Undefined& undefined) {
  refuse_shared_temporaries(loop);
  for_each_statement(loop.body, [&](const Statement& inner) {
    const Variable* const target =
        inner.kind == Statement::Kind::assign ? inner.operands[0]->variable : nullptr;
    if (target != nullptr && !target->is_private) undefined[target] = loop.at.line;
  });
  Undefined inside = undefined;
  follow_definitions(loop.body, inside, true);
}

// Within a concurrent loop, any assignment so far counts. Elsewhere, only one that is certain.
void follow_definitions(const Block& block, Undefined& undefined, bool is_in_loop) {
  for (const Statement& statement : block) {
    const Variable* const target =
        statement.kind == Statement::Kind::assign ? statement.operands[0]->variable : nullptr;
    for (const Expr& operand : std::span(statement.operands).subspan(target != nullptr ? 1 : 0))
      require_defined(operand, undefined, is_in_loop);
    undefined.erase(target);
    if (statement.kind == Statement::Kind::concurrent) {
      follow_concurrent(statement, undefined);
    } else if (is_in_loop) {
      follow_definitions(statement.body, undefined, true);
      follow_definitions(statement.otherwise, undefined, true);
    } else if (!statement.body.empty() || !statement.otherwise.empty()) {
      Undefined taken = undefined;
      follow_definitions(statement.body, taken, false);
      follow_definitions(statement.otherwise, undefined, false);
      const std::size_t before = undefined.size();
      undefined.merge(taken);
      if (statement.kind == Statement::Kind::loop && undefined.size() > before) {
        require_defined(statement.operands[0], undefined, false);
        follow_definitions(statement.body, taken = undefined, false);
      }
    }
  }
}

}  // namespace

void refuse_races(const Program& program) {
  if (program.form == KernelForm::cooperative) return;
  Undefined undefined;
  follow_definitions(program.body, undefined, false);
}

}  // namespace sporkle::compiler::ir
