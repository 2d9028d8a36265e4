// Gives a check to each access that could race with another iteration's. The host proves most away.
// For the rest, an iteration claims the element before it touches it.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/ir/program.hpp"

namespace sporkle::compiler::ir {
namespace {

bool diverges(const Expr& expr, const Divergence& divergence) {
  return any_node(expr, [&](const Node& node) {
    return (node.variable != nullptr && divergence.variables.contains(node.variable)) ||
           (node.array != nullptr && node.array->storage == Array::Storage::own);
  });
}

void spread_divergence(const Block& body, bool is_divergent, Divergence& divergence) {
  using enum Statement::Kind;
  for (const Statement& statement : body) {
    const bool differs = is_divergent || (!statement.operands.empty() &&
                                          diverges(statement.operands.back(), divergence));
    if (statement.kind == assign && differs)
      divergence.variables.insert(statement.operands[0]->variable);
    if (statement.kind == exit && differs) divergence.labels.insert(statement.label);
    const bool is_left = statement.kind != branch && divergence.labels.contains(statement.label);
    spread_divergence(statement.body, differs || is_left, divergence);
    spread_divergence(statement.otherwise, differs, divergence);
  }
}

const Node* element_written_by(const Statement& statement) {
  const bool writes =
      statement.kind <= Statement::Kind::atomic_add && statement.operands[0]->array != nullptr;
  return writes ? statement.operands[0].get() : nullptr;
}

class Claims {
 public:
  Claims(Statement& loop, Program& program) : loop_(loop), program_(program) {
    assigned_.insert(loop.counters.begin(), loop.counters.end());
    assigned_.insert(program.thread);
    for_each_statement(loop.body, [this](const Statement& statement) { note(statement); });
    assigned_.erase(nullptr);
  }

  void add() {
    change_each_statement(loop_.body, [this](Statement& statement) {
      const Node* const target = element_written_by(statement);
      if (target != nullptr && is_contested(*target->array)) claim_for_store(statement);
      const Expr covered = covered_load(statement);
      for (std::size_t index = 0; Expr& operand : statement.operands)
        operand = with_claims(operand, covered, index++ == 0 && target != nullptr);
    });
  }

 private:
  struct Uses {
    std::vector<Expr> loads;
    std::vector<Expr> stores;
    bool is_added_to = false;
  };

  void note(const Statement& statement) {
    const Node* const target = element_written_by(statement);
    if (statement.kind == Statement::Kind::assign) {
      assigned_.insert(statement.operands[0]->variable);
      if (target != nullptr) uses_[target->array].stores.push_back(statement.operands[0]);
    } else if (target != nullptr) {
      uses_[target->array].is_added_to = true;
    }
    const auto note_load = [this](const Expr& node) {
      if (node->array != nullptr) uses_[node->array].loads.push_back(node);
    };
    if (target == nullptr) {
      for (const Expr& operand : statement.operands) for_each_node(operand, note_load);
      return;
    }
    for (const Expr& offset : target->operands) for_each_node(offset, note_load);
    for_each_node(statement.operands[1], note_load);
  }

  // If it is only read, stored to or added to, no order of the iterations is wrong.
  bool is_contested(const Array& array) {
    const Uses& uses = uses_[&array];
    return array.storage <= Array::Storage::shared &&
           std::ranges::count(
               std::array{!uses.loads.empty(), !uses.stores.empty(), uses.is_added_to}, true) > 1;
  }

  [[nodiscard]] bool is_same_everywhere(const Expr& value) const {
    return !any_node(value, [this](const Node& node) {
      return node.array != nullptr || assigned_.contains(node.variable);
    });
  }

  // A load that needs no claim of its own. An update's is covered by its store's. And the order of
  // iterations that only test an element, to give it one value, makes no difference.
  [[nodiscard]] Expr covered_load(const Statement& statement) const {
    const bool is_test = statement.kind == Statement::Kind::branch && statement.body.size() == 1 &&
                         statement.otherwise.empty();
    const Statement& store = is_test ? statement.body.front() : statement;
    if (store.kind != Statement::Kind::assign || element_written_by(store) == nullptr ||
        (is_test && !is_same_everywhere(store.operands[1])))
      return nullptr;
    return store.operands[0];
  }

  // The message depends on the array alone, so that it does not on which access comes second.
  Check::Kind kind_for(const Array& array) {
    constexpr std::size_t kMostPairs = 10'000;
    const auto [known, is_new] = kinds_.try_emplace(
        &array, program_.thread != nullptr ? Check::Kind::thread_race : Check::Kind::race);
    const Uses& uses = uses_[&array];
    const auto is_stored_to = [&](const Expr& load) {
      return std::ranges::any_of(uses.stores, [&](const Expr& store) { return same(store, load); });
    };
    if (is_new && !uses.is_added_to && uses.loads.size() * uses.stores.size() <= kMostPairs &&
        std::ranges::all_of(uses.loads, is_stored_to))
      known->second = Check::Kind::update;
    return known->second;
  }

  Check& check_for(const Node& access, Use use) {
    Check& check = program_.add_check(kind_for(*access.array), access.at, access.array->name);
    check.use = check.use_in_workgroup = use;
    return check;
  }

  void claim_for_store(Statement& store) {
    const Expr& target = store.operands[0];
    const Expr& value = store.operands[1];
    if (store.kind == Statement::Kind::atomic_add) {
      store.check = &check_for(*target, Use::add);
      return;
    }
    Check& check = check_for(*target, is_same_everywhere(value) ? Use::fill : Use::exclusive);
    const bool is_update =
        any_node(value, [&](const Node& node) { return node.array == target->array; });
    if (!is_update && !diverges(value, program_.divergence)) check.use_in_workgroup = Use::fill;
    store.check = &check;
  }

  Expr with_claims(const Expr& expr, const Expr& covered, bool is_target = false) {
    if (expr->operands.empty() && expr->array == nullptr) return expr;
    Node node = *expr;
    for (Expr& operand : node.operands)
      operand = with_claims(operand, is_target ? nullptr : covered);
    if (node.array != nullptr && !is_target && is_contested(*node.array) &&
        !(covered && same(expr, covered)))
      node.check = &check_for(node, Use::read);
    return std::make_shared<const Node>(std::move(node));
  }

  Statement& loop_;
  Program& program_;
  std::set<const Variable*> assigned_;  // In the loop, with its counters.
  std::map<const Array*, Uses> uses_;
  std::map<const Array*, Check::Kind> kinds_;
};

}  // namespace

void add_claims(Statement& loop, Program& program) {
  if (Divergence& divergence = program.divergence; program.thread != nullptr) {
    divergence.variables.insert(program.thread);
    const auto size = [&] { return divergence.variables.size() + divergence.labels.size(); };
    for (std::size_t known = 0; std::exchange(known, size()) != size();)
      spread_divergence(loop.body, false, divergence);
  }
  Claims(loop, program).add();
}

}  // namespace sporkle::compiler::ir
