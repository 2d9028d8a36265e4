#include "compiler/ir/host.hpp"

#include <algorithm>

#include "compiler/ir/arithmetic.hpp"
#include "core/interrupt.hpp"

namespace sporkle::compiler::ir {
namespace {

// An extent is max(n, 0), which settles n as well as n itself would.
const Variable* variable_behind(const Expr& extent) {
  if (extent->op == Op::maximum && same(extent->operands[1], integer(0)))
    return variable_behind(extent->operands[0]);
  return extent->op == Op::convert ? variable_behind(extent->operands[0]) : extent->variable;
}

class Interpreter {
 public:
  Interpreter(const Program& program, Scalars& scalars, Executor& executor)
      : program_(program), scalars_(scalars), executor_(executor) {}

  void run() {
    // In a(n + 1), b(n), the second settles what the first needs.
    for (const Statement& statement : program_.body) {
      if (statement.kind == Statement::Kind::match) settle_size_argument(statement);
    }
    execute(program_.body);
  }

 private:
  static constexpr int kNoExit = 0;

  [[nodiscard]] std::int64_t integer_of(const Expr& expr) const {
    return scalars_.evaluate(expr).integer;
  }

  void settle_size_argument(const Statement& match) {
    const Variable* const given = match.operands[0]->variable;
    const Variable* const wanted = variable_behind(match.operands[1]);
    if (scalars_.is_missing(wanted) && given != nullptr && !given->argument.empty() &&
        !scalars_.is_missing(given))
      scalars_.set(*wanted, scalars_.get(*given, match.at));
  }

  void match(const Statement& statement) {
    for (const std::size_t side : {0, 1}) {
      if (const Variable* const open = variable_behind(statement.operands[side]);
          scalars_.is_missing(open))
        scalars_.set(*open, scalars_.evaluate(statement.operands[1 - side]));
    }
    const std::int64_t first = integer_of(statement.operands[0]);
    const std::int64_t second = integer_of(statement.operands[1]);
    if (first != second)
      refuse_for({0, Check::Kind::extent, statement.at, statement.subject}, first - second, 1,
                 second);
  }

  [[nodiscard]] std::int64_t product_of(const std::vector<Expr>& counts, Location at,
                                        std::string_view unit) const {
    std::int64_t product = 1;
    for (const Expr& count : counts)
      product =
          std::min(product * std::clamp<std::int64_t>(integer_of(count), 0, kMostElements + 1),
                   kMostElements + 1);
    if (product > kMostElements) refuse(at, "this has more than {} {}", kMostElements, unit);
    return product;
  }

  void require_in_bounds(const Node& access) const {
    for (std::size_t dimension = 0; dimension < access.operands.size(); ++dimension) {
      const std::int64_t offset = integer_of(access.operands[dimension]);
      const std::int64_t extent = integer_of(access.array->extents[dimension]);
      if (offset < 0 || offset >= extent)
        refuse_for(
            {0, Check::Kind::subscript, access.at, subscript_name(dimension, access.array->name)},
            offset, extent, integer_of(access.array->lower_bounds[dimension]));
    }
  }

  // The last iteration and the first are checked, which catches most arrays of the wrong size.
  void launch(const Launch& launch) {
    const std::int64_t iterations = product_of(launch.counts, launch.at, "iterations");
    if (iterations == 0) return;
    for (const bool is_last : {true, false}) {
      for (std::size_t axis = 0; axis < launch.counters.size(); ++axis)
        scalars_.set(*launch.counters[axis],
                     {.integer = is_last ? integer_of(launch.counts[axis]) - 1 : 0});
      for (const Expr& access : launch.certain_accesses) require_in_bounds(*access);
    }
    executor_.launch(launch, iterations);
  }

  // These return the label that an exit is making for.

  int repeat(const Statement& loop) {
    int label = kNoExit;
    while (label == kNoExit && integer_of(loop.operands[0]) != 0) {
      poll_for_interrupt();
      label = execute(loop.body);
    }
    return label;
  }

  int execute(const Statement& statement) {
    using enum Statement::Kind;
    const std::vector<Expr>& operands = statement.operands;
    if (statement.kind == exit) return statement.label;
    if (statement.kind == branch)
      return execute(integer_of(operands[0]) != 0 ? statement.body : statement.otherwise);
    if (statement.kind == loop || statement.kind == block) {
      const int label = statement.kind == loop ? repeat(statement) : execute(statement.body);
      return label == statement.label ? kNoExit : label;
    }
    if (statement.kind == assign) {
      scalars_.set(*operands[0]->variable, scalars_.evaluate(operands[1]));
    } else if (statement.kind == fetch) {
      scalars_.set(*operands[0]->variable, executor_.fetch(*operands[1]->variable, statement.at));
    } else if (statement.kind == reserve) {
      executor_.reserve(*statement.array, product_of(operands, statement.at, "elements"));
    } else if (statement.kind == Statement::Kind::match) {
      this->match(statement);
    } else {
      this->launch(program_.launches.at(static_cast<std::size_t>(statement.label)));
    }
    return kNoExit;
  }

  int execute(const Block& block) {
    for (const Statement& statement : block) {
      if (const int label = execute(statement); label != kNoExit) return label;
    }
    return kNoExit;
  }

  const Program& program_;
  Scalars& scalars_;
  Executor& executor_;
};

}  // namespace

Number Scalars::get(const Variable& variable, Location at) const {
  if (is_missing(&variable)) {
    refuse(at, "the argument '{}' must be given, since {} not follow from the others",
           variable.argument, variable.name == variable.argument ? "it does" : "its shape does");
  }
  return values_[variable.id].value_or(Number{});
}

Number Scalars::evaluate(const Expr& expr) const {
  const std::vector<Expr>& operands = expr->operands;
  if (expr->op == Op::constant) return expr->value;
  if (expr->op == Op::variable) return get(*expr->variable, expr->at);
  if (expr->op == Op::load) {
    std::vector<Expr> offsets(operands.size());
    std::ranges::transform(operands, offsets.begin(), [this](const Expr& offset) {
      return constant(Type::int32, evaluate(offset));
    });
    return load(*expr->array, std::move(offsets), expr->at)->value;
  }
  const Number first = evaluate(operands[0]);
  if (expr->op == Op::checked) {
    const std::int64_t extent = evaluate(operands[1]).integer;
    if (first.integer < 0 || first.integer >= extent)
      refuse_for(*expr->check, first.integer, extent, evaluate(operands[2]).integer);
    return first;
  }
  if (expr->op == Op::convert) return converted(first, operands[0]->type, expr->type);
  if (expr->op == Op::select) return evaluate(operands[first.integer != 0 ? 1 : 2]);
  if ((expr->op == Op::and_ && first.integer == 0) || (expr->op == Op::or_ && first.integer != 0))
    return first;
  return compute(expr->op, operands[0]->type, first,
                 operands.size() > 1 ? evaluate(operands[1]) : first);
}

void interpret(const Program& program, Scalars& scalars, Executor& executor) {
  Interpreter(program, scalars, executor).run();
}

void refuse_for(const Check& check, std::int64_t offset, std::int64_t extent,
                std::int64_t lower_bound) {
  if (check.kind == Check::Kind::update)
    refuse(check.at,
           "two iterations or threads update the same element of '{}'; use atomic_add, or an "
           "ordinary loop",
           check.subject);
  if (check.kind == Check::Kind::race)
    refuse(check.at,
           "one iteration writes an element of '{}' that another uses; read from a copy, or use "
           "an ordinary loop",
           check.subject);
  if (check.kind == Check::Kind::thread_race)
    refuse(check.at,
           "one thread writes an element of '{}' that another uses; read from a copy, use "
           "atomic_add, or within a workgroup put a barrier between them",
           check.subject);
  const auto value =
      static_cast<std::int32_t>(lower_bound + offset);  // The offset may have wrapped.
  if (check.kind == Check::Kind::extent)
    refuse(check.at, "{}: it is {}, and must be {}", check.subject, value, lower_bound);
  // A 64-bit subscript stops at these.
  const bool is_far = value == INT32_MAX || value == INT32_MIN;
  refuse(check.at, "{} is out of bounds: it is {}{}, and the bounds are {}:{}", check.subject,
         value, is_far ? " or beyond" : "", lower_bound, lower_bound + extent - 1);
}

}  // namespace sporkle::compiler::ir
