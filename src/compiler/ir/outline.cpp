#include <algorithm>
#include <set>
#include <utility>

#include "compiler/ir/program.hpp"

namespace sporkle::compiler::ir {
namespace {

using Kind = Statement::Kind;

bool holds_host_statement(const Statement& statement) {
  return statement.kind >= Kind::concurrent ||
         std::ranges::any_of(statement.body, holds_host_statement) ||
         std::ranges::any_of(statement.otherwise, holds_host_statement);
}

const Variable* assigned_by(const Statement& statement) {
  return statement.kind == Kind::assign ? statement.operands[0]->variable : nullptr;
}

void find_sizing(Program& program) {
  const auto add = [&](const Expr& expr) {
    for_each_node(expr, [&](const Expr& node) { program.sizing.insert(node->variable); });
  };
  for (const Launch& launch : program.launches) {
    add(launch.operations);
    std::ranges::for_each(launch.counts, add);
  }
  for (std::size_t known = SIZE_MAX;
       std::exchange(known, program.sizing.size()) != program.sizing.size();) {
    for_each_statement(program.body, [&](const Statement& statement) {
      if (statement.kind == Kind::loop ||
          (statement.kind == Kind::assign && program.sizing.contains(assigned_by(statement))))
        add(statement.operands.back());
    });
  }
}

class Outliner {
 public:
  explicit Outliner(Program& program) : program_(program) {}

  void run() {
    for (std::size_t known = SIZE_MAX;
         std::exchange(known, residents_.size()) != residents_.size();)
      find_residents(program_.body);
    program_.body = lower(std::move(program_.body));
    for (const Variable& variable : program_.variables) {
      if (residents_.contains(&variable))
        program_.resident_words[&variable] =
            std::exchange(program_.state_words, program_.state_words + 2);
    }
    for (Launch& launch : program_.launches) survey(launch, program_);
  }

 private:
  [[nodiscard]] bool needs_device(const Expr& expr) const {
    return any_node(expr, [&](const Node& node) {
      return residents_.contains(node.variable) ||
             (node.array != nullptr && node.array->storage != Array::Storage::table);
    });
  }

  [[nodiscard]] bool touches_device(const Statement& statement) const {
    const auto touches = [this](const Statement& inner) { return touches_device(inner); };
    return std::ranges::any_of(statement.operands,
                               [this](const Expr& expr) { return needs_device(expr); }) ||
           std::ranges::any_of(statement.body, touches) ||
           std::ranges::any_of(statement.otherwise, touches);
  }

  [[nodiscard]] bool is_serial(const Statement& statement) const {
    return !holds_host_statement(statement) && touches_device(statement) && !escapes(statement);
  }

  void find_residents(const Block& block) {
    const auto make_resident = [this](const Statement& statement) {
      if (const Variable* const target = assigned_by(statement)) residents_.insert(target);
    };
    for (const Statement& statement : block) {
      assigned_outside_.insert(assigned_by(statement));
      if (statement.kind == Kind::concurrent) {
        for (const Reduction& reduction : statement.reductions) residents_.insert(reduction.result);
      } else if (is_serial(statement)) {
        make_resident(statement);
        for_each_statement(statement.body, make_resident);
        for_each_statement(statement.otherwise, make_resident);
      } else {
        find_residents(statement.body);
        find_residents(statement.otherwise);
      }
    }
  }

  void add_launch(Launch launch, Block& host) {
    host.push_back({.kind = Kind::launch,
                    .at = launch.at,
                    .label = static_cast<int>(program_.launches.size())});
    program_.launches.push_back(std::move(launch));
  }

  // Neighbours share a launch while their arrays fit in one.
  void add_serial(Statement statement, Block& host) {
    const Location at = statement.at;
    Block alone;
    alone.push_back(std::move(statement));
    if (!host.empty() && host.back().kind == Kind::launch &&
        program_.launches.back().counters.empty()) {
      for_each_node(alone, [&](const Expr& node) { serial_arrays_.insert(node->array); });
      serial_arrays_.erase(nullptr);
      if (serial_arrays_.size() <= Launch::kMostBuffers) {
        program_.launches.back().body.push_back(std::move(alone.front()));
        return;
      }
    }
    serial_arrays_.clear();
    for_each_node(alone, [&](const Expr& node) { serial_arrays_.insert(node->array); });
    add_launch({at, std::move(alone)}, host);
  }

  Expr fetched(Expr value, Location at, Block& host) {
    if (!needs_device(value)) return value;
    if (value->op != Op::variable) {
      const Variable& computed = program_.add_variable("fetched", value->type);
      residents_.insert(&computed);
      add_serial({Kind::assign, at, {read(computed), value}}, host);
      value = read(computed);
    }
    Expr copy = read(program_.add_variable(value->variable->name, value->type));
    host.push_back({Kind::fetch, at, {copy, value}});
    return copy;
  }

  // An iteration that does not assign such a scalar sees the value from before the loop.
  void pass_outer_values(Statement& loop, Block& host) {
    std::vector<const Variable*> assigned;
    for_each_statement(loop.body, [&](const Statement& inner) {
      const Variable* const target = assigned_by(inner);
      if (target != nullptr &&
          (assigned_outside_.contains(target) || residents_.contains(target)) &&
          std::ranges::count(assigned, target) == 0)
        assigned.push_back(target);
    });
    for (const Variable* const variable : assigned) {
      const Variable& outer = program_.add_variable(variable->name, variable->type);
      Statement copy{Kind::assign, loop.at, {read(outer), read(*variable)}};
      if (residents_.contains(variable)) {
        residents_.insert(&outer);
        add_serial(std::move(copy), host);
      } else {
        host.push_back(std::move(copy));
      }
      loop.body.insert(loop.body.begin(), {Kind::assign, loop.at, {read(*variable), read(outer)}});
    }
  }

  Block lower(Block block) {
    Block host;
    for (Statement& statement : block) {
      if (is_serial(statement)) {
        add_serial(std::move(statement), host);
        continue;
      }
      if (statement.kind == Kind::loop && needs_device(statement.operands[0])) {
        const Expr ends = negation(std::exchange(statement.operands[0], logical(true)));
        const Statement exit{.kind = Kind::exit, .label = statement.label};
        statement.body.insert(statement.body.begin(), {Kind::branch, statement.at, {ends}, {exit}});
      }
      for (Expr& operand : statement.operands) operand = fetched(operand, statement.at, host);
      if (statement.kind == Kind::concurrent) {
        pass_outer_values(statement, host);
        add_launch({statement.at, std::move(statement.body), statement.counters, statement.operands,
                    statement.reductions},
                   host);
        continue;
      }
      statement.body = lower(std::move(statement.body));
      statement.otherwise = lower(std::move(statement.otherwise));
      host.push_back(std::move(statement));
    }
    return host;
  }

  Program& program_;
  std::set<const Variable*> residents_;
  std::set<const Variable*> assigned_outside_;  // Of every concurrent loop.
  std::set<const Array*> serial_arrays_;        // The latest serial launch's.
};

}  // namespace

void outline(Program& program) {
  Outliner(program).run();
  find_sizing(program);
}

}  // namespace sporkle::compiler::ir
