#include "compiler/check/builder.hpp"

#include <algorithm>
#include <utility>

#include "core/scope_exit.hpp"

namespace sporkle::compiler {

using ir::Expr;

namespace {

Expr any_is_zero(const std::vector<Expr>& counts) {
  Expr found = ir::logical(false);
  for (const Expr& count : counts)
    found = ir::apply(ir::Op::or_, {found, ir::less(count, ir::integer(1, count->type))});
  return found;
}

constexpr std::int64_t kBlockOfTerms = 64;

bool assigns(const ir::Statement& statement, const ir::Variable& sum) {
  return statement.kind == ir::Statement::Kind::assign && statement.operands[0]->variable == &sum;
}

// How many operations lie between the sum and the expression's value. Negative if it has no sum.
int depth_of(const ir::Variable& sum, const Expr& expr) {
  if (expr->variable == &sum) return 0;
  int deepest = -1;
  for (const Expr& operand : expr->operands) deepest = std::max(deepest, depth_of(sum, operand));
  return deepest < 0 ? deepest : deepest + 1;
}

// How many terms may be added to the sum, up to one more than a block has.
std::int64_t terms_in(const ir::Block& block, const ir::Variable& sum) {
  constexpr std::int64_t kMany = kBlockOfTerms + 1;
  std::int64_t terms = 0;
  for (const ir::Statement& statement : block) {
    std::int64_t trips = 1;
    if (statement.kind == ir::Statement::Kind::loop)
      trips = statement.trips && statement.trips->is_constant() ? statement.trips->value.integer
                                                                : kMany;
    terms += std::clamp<std::int64_t>(trips, 0, kMany) *
             std::max(terms_in(statement.body, sum), terms_in(statement.otherwise, sum));
    if (assigns(statement, sum)) terms += std::max(depth_of(sum, statement.operands[1]), 0);
  }
  return std::min(terms, kMany);
}

// Puts `after` behind each assignment to the sum.
void follow_terms(ir::Block& block, const ir::Variable& sum, const ir::Block& after) {
  for (ir::Statement& statement : std::exchange(block, {})) {
    follow_terms(statement.body, sum, after);
    follow_terms(statement.otherwise, sum, after);
    block.push_back(std::move(statement));
    if (assigns(block.back(), sum)) block.insert(block.end(), after.begin(), after.end());
  }
}

}  // namespace

Value Value::of(const Expr& scalar) {
  return {scalar->type, {}, [scalar](Offsets /*none*/, Location /*at*/) { return scalar; }};
}

Value Value::of(const ir::Variable& variable) {
  return {variable.type,
          {},
          [&variable](Offsets /*none*/, Location at) { return ir::read(variable, at); },
          {},
          !variable.is_fixed};
}

Value Value::of(const ir::Array& array) {
  const auto element = [&array](Offsets offsets, Location at) {
    return ir::load(array, {offsets.begin(), offsets.end()}, at);
  };
  return {array.type, array.extents, element, array.lower_bounds,
          array.storage != ir::Array::Storage::table};
}

Value Value::of(const std::vector<Expr>& items) {
  return {items.front()->type,
          {ir::integer(std::ssize(items))},
          [items](Offsets offsets, Location /*at*/) {
            if (offsets[0]->is_constant())
              return items[std::clamp<std::int64_t>(offsets[0]->value.integer, 0,
                                                    std::ssize(items) - 1)];
            Expr chosen = items.back();
            for (std::int64_t index = std::ssize(items) - 1; index-- > 0;)
              chosen = ir::select(ir::apply(ir::Op::equal, {offsets[0], ir::integer(index)}),
                                  items[index], chosen);
            return chosen;
          }};
}

void Builder::spend(int operations, Location at) {
  if (at.line != 0) latest_ = at;
  spent_ += operations;
  if (spent_ > limits::kOperations)
    refuse(latest_, "with its calls expanded, this kernel has more than {} operations",
           limits::kOperations);
}

void Builder::add(ir::Statement statement) {
  if (statement.at.line == 0) statement.at = latest_;
  for (const Expr& operand : statement.operands) spend(operand->size, statement.at);
  block_->push_back(std::move(statement));
}

void Builder::assign(const Expr& target, const Expr& value, Location at) {
  add({ir::Statement::Kind::assign, at, {target, ir::convert(value, target->type)}});
}

ir::Block Builder::collect(const Body& body) {
  const Nesting nesting(depth_, latest_);
  ir::Block block;
  const ScopeExit restore([this, outer = std::exchange(block_, &block)] { block_ = outer; });
  if (body) body();
  return block;
}

ir::Variable& Builder::variable(std::string name, ir::Type type) {
  spend(1, {});
  ir::Variable& variable = program_.add_variable(std::move(name), type);
  variable.is_private = is_in_thread_;
  return variable;
}

Expr Builder::freeze(const Expr& value, std::string_view name) {
  constexpr int kCheap = 7;
  const auto may_change = [](const ir::Node& node) {
    return node.op == ir::Op::load || node.op >= ir::Op::sqrt ||
           (node.variable != nullptr && !node.variable->is_fixed);
  };
  if (value->size <= kCheap && !ir::any_node(value, may_change)) return value;
  ir::Variable& copy =
      variable(value->variable != nullptr ? value->variable->name : std::string(name), value->type);
  copy.is_fixed = true;
  assign(ir::read(copy), value, value->at);
  return ir::read(copy, value->at);
}

ir::Array& Builder::array(std::string name, ir::Type type, std::vector<Expr> extents, Location at) {
  constexpr std::int64_t kMostOwnElements = 4096;
  using enum ir::Array::Storage;
  ir::Array& array = program_.arrays.emplace_back(program_.arrays.size(), std::move(name), type,
                                                  is_in_thread_ ? own : scratch);
  array.lower_bounds.assign(extents.size(), ir::integer(1));
  array.extents = std::move(extents);
  if (!is_in_thread_) {
    add({.kind = ir::Statement::Kind::reserve,
         .at = at,
         .operands = array.extents,
         .array = &array});
  } else if (!std::ranges::all_of(array.extents, &ir::Node::is_constant)) {
    refuse(at, "each thread would have its own {}, so its shape must be constant",
           array.name.starts_with('(') ? "copy of this array expression"
                                       : fmt::format("array '{}'", array.name));
  } else if (array.size() > kMostOwnElements) {
    refuse(at, "each thread would have its own array '{}', which may have at most {} elements",
           array.name, kMostOwnElements);
  }
  return array;
}

void Builder::match(const Expr& extent, const Expr& expected, std::string subject, Location at) {
  if (ir::same(extent, expected)) return;
  if (extent->is_constant() && expected->is_constant())
    refuse(at, "{}: it is {}, and must be {}", subject, extent->value.integer,
           expected->value.integer);
  if (!is_in_thread_) {
    add({.kind = ir::Statement::Kind::match,
         .at = at,
         .operands = {extent, expected},
         .subject = std::move(subject)});
  } else if (program_.is_checked) {
    const ir::Check& check = program_.add_check(ir::Check::Kind::extent, at, std::move(subject));
    assign(ir::read(variable("difference", ir::Type::int32)),
           ir::checked(check, extent - expected, ir::integer(1), expected), at);
  }
}

Expr Builder::checked(const Expr& offset, const Expr& extent, const Expr& lower_bound,
                      std::string subject, Location at) {
  if (!program_.is_checked) return offset;
  spend(1, at);
  return ir::checked(program_.add_check(ir::Check::Kind::subscript, at, std::move(subject)), offset,
                     extent, lower_bound);
}

Expr Builder::narrowed(const Expr& subscript) const {
  const ir::Type type = subscript->type;
  if (!program_.is_checked || type == ir::Type::int32)
    return ir::convert(subscript, ir::Type::int32);
  const Expr above = ir::apply(ir::Op::maximum, {subscript, ir::integer(INT32_MIN, type)});
  return ir::convert(ir::apply(ir::Op::minimum, {above, ir::integer(INT32_MAX, type)}),
                     ir::Type::int32);
}

void Builder::exit(int label, Location at) {
  add({.kind = ir::Statement::Kind::exit, .at = at, .label = label});
}

// What a constant condition rules out is not even checked, since it may index out of bounds.
void Builder::branch(const Expr& condition, const Body& body, const Body& otherwise) {
  if (!condition->is_constant()) {
    add({ir::Statement::Kind::branch,
         condition->at,
         {condition},
         collect(body),
         collect(otherwise)});
  } else {
    block(new_label(), condition->value.integer != 0 ? body : otherwise);
  }
}

void Builder::block(int label, const Body& body) {
  ir::Block statements = collect(body);
  const auto is_own_exit = [&](const ir::Statement& statement) {
    return statement.kind == ir::Statement::Kind::exit && statement.label == label;
  };
  if (!statements.empty() && is_own_exit(statements.back())) statements.pop_back();
  bool is_left = false;
  ir::for_each_statement(
      statements, [&](const ir::Statement& statement) { is_left |= is_own_exit(statement); });
  if (is_left) {
    add({.kind = ir::Statement::Kind::block, .body = std::move(statements), .label = label});
  } else {
    std::ranges::move(statements, std::back_inserter(*block_));
  }
}

void Builder::loop(int label, const Expr& condition, const Body& body, const Expr& trips,
                   std::vector<Expr> progression) {
  add({.kind = ir::Statement::Kind::loop,
       .at = condition->at,
       .operands = {condition},
       .body = collect(body),
       .label = label,
       .trips = trips,
       .progression = std::move(progression)});
}

Builder::Fold Builder::fold(ir::Op op, std::string name, ir::Type type) {
  ir::Variable& accumulator = variable(std::move(name), type);
  accumulator.is_private = true;
  return {op, &accumulator};
}

void Builder::nest_loops(std::span<const Expr> counts, Offsets counters, const Body& body) {
  if (counts.empty()) {
    body();
    return;
  }
  const Expr& counter = counters.back();
  const auto iteration = [&] {
    nest_loops(counts.first(counts.size() - 1), counters.first(counters.size() - 1), body);
    assign(counter, counter + ir::integer(1), {});
  };
  assign(counter, ir::integer(0), {});
  const Expr count = ir::convert(counts.back(), ir::Type::int32);
  loop(new_label(), ir::less(counter, count), iteration, counts.back(),
       {counter, count - ir::integer(1), ir::integer(1)});
}

// After each block the accumulator goes into a total, and keeps only what that rounded away. A
// launch counts each iteration as one term, so one that has several adds them up apart.
void Builder::add_in_blocks(const Fold& fold, ir::Block& body) {
  const ir::Type type = fold.accumulator->type;
  const std::int64_t count = terms_in(body, *fold.accumulator);
  if (!ir::is_real_sum(fold.op, type) || count <= 1) return;
  const Expr sum = ir::read(*fold.accumulator);
  const Expr total = ir::read(variable("total", type));
  const Expr terms = ir::read(variable("terms", ir::Type::int32));
  const ir::Block after = collect([&] {
    assign(terms, terms + ir::integer(1), {});
    branch(ir::less(ir::integer(kBlockOfTerms - 1), terms), [&] {
      const Expr lost = freeze(ir::apply(ir::Op::rounding_error, {total, sum}), "lost");
      assign(total, total + sum, {});
      assign(sum, lost, {});
      assign(terms, ir::integer(0), {});
    });
  });
  if (count > kBlockOfTerms) follow_terms(body, *fold.accumulator, after);
  body = collect([&] {
    assign(total, sum, {});
    assign(sum, ir::whole(0, type), {});
    assign(terms, ir::integer(0), {});
    std::ranges::move(body, std::back_inserter(*block_));
    assign(sum, total + sum, {});
  });
}

std::vector<Expr> Builder::concurrent(const std::vector<Expr>& counts, Location at,
                                      const std::function<void(Offsets)>& body,
                                      std::span<const Fold> folds) {
  ir::Statement statement{ir::Statement::Kind::concurrent, at, counts};
  std::vector<Expr> counters;
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    ir::Variable& counter = variable("n", ir::Type::int32);
    counter.is_fixed = true;
    statement.counters.push_back(&counter);
    counters.push_back(ir::read(counter));
  }
  std::vector<Expr> results;
  for (const auto& [op, accumulator] : folds) {
    const ir::Variable& result =
        is_in_thread_ ? *accumulator : variable(accumulator->name, accumulator->type);
    statement.reductions.push_back({op, accumulator, &result});
    results.push_back(ir::read(result, at));
    // A launch sets it, unless there is none.
    const Expr is_empty = is_in_thread_ ? ir::logical(true) : any_is_zero(counts);
    branch(is_empty, [&] { assign(results.back(), ir::identity_of(op, result.type), at); });
  }

  if (is_in_thread_) {
    ir::Block loops = collect([&] { nest_loops(counts, counters, [&] { body(counters); }); });
    for (const Fold& each : folds) add_in_blocks(each, loops);
    std::ranges::move(loops, std::back_inserter(*block_));
    return results;
  }
  is_in_thread_ = true;
  statement.body = collect([&] { body(counters); });
  for (const Fold& each : folds) add_in_blocks(each, statement.body);
  is_in_thread_ = false;
  add(std::move(statement));
  return results;
}

}  // namespace sporkle::compiler
