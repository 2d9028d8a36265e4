#include <utility>

#include "compiler/check/checker.hpp"

namespace sporkle::compiler {
namespace {

ir::Op reduction_named(const syntax::Name& name, ir::Type type) {
  using enum ir::Op;
  struct Row {
    std::string_view name;
    ir::Op op;
    bool fits;
  };
  const bool is_logical = type == ir::Type::logical;
  for (const Row& row : {Row{"+", add, !is_logical},
                         {"*", multiply, !is_logical},
                         {"min", minimum, !is_logical},
                         {"max", maximum, !is_logical},
                         {"iand", bit_and, ir::is_integer(type)},
                         {"ior", bit_or, ir::is_integer(type)},
                         {"ieor", bit_xor, ir::is_integer(type)},
                         {".and.", and_, is_logical},
                         {".or.", or_, is_logical},
                         {".eqv.", equal, is_logical},
                         {".neqv.", bit_xor, is_logical}}) {
    if (row.name == name.text && row.fits) return row.op;
  }
  refuse(name.at, "{} has no reduction '{}'", name_of(type), name.text);
}

}  // namespace

// The bounds are read once, and afterwards the variable holds the first value that was not run.
void Checker::check_do(const syntax::Statement& loop) {
  const Expression& name = loop.operands[0];
  const std::vector<Expression>& range = loop.operands[1].operands;
  Value variable = variable_of(name);
  const Expr index = integer_of(name, "a loop's variable");
  const Expr first = ir::convert(integer_of(range[0], "a loop's bound"), index->type);
  const Expr last =
      build_.freeze(ir::convert(integer_of(range[1], "a loop's bound"), index->type), "last");
  const Progression steps = progression(first, last, range[2]);
  build_.assign(index, steps.first, loop.at);

  Expr trips_left;
  Expr goes_on = ir::apply(ir::Op::less_or_equal, {index, last}, loop.at);
  if (!ir::same(steps.step, ir::integer(1, index->type))) {
    trips_left = ir::read(build_.variable("left", index->type));
    build_.assign(trips_left, steps.count, loop.at);
    goes_on =
        ir::negation(ir::apply(ir::Op::equal, {trips_left, ir::integer(0, index->type)}, loop.at));
  }

  const Inside inside(*this, scope_);
  variable.is_variable = false;
  scope_->declare({name.text, name.at}, variable);
  const Construct construct{loop.label, build_.new_label(), build_.new_label()};
  const auto iteration = [&] {
    within(construct, [&] { check_body(loop.body); });
    build_.assign(index, index + steps.step, loop.at);
    if (trips_left) build_.assign(trips_left, trips_left - ir::integer(1, index->type), loop.at);
  };
  build_.loop(construct.exit, goes_on, iteration, steps.count, {index, last, steps.step});
}

// The condition is inside, since it may need statements of its own.
void Checker::check_while(const syntax::Statement& loop) {
  const Construct construct{loop.label, build_.new_label(), build_.new_label()};
  build_.loop(construct.exit, ir::logical(true), [&] {
    if (!loop.operands[0].is_absent())
      build_.branch(ir::negation(condition_of(loop.operands[0])),
                    [&] { build_.exit(construct.exit, loop.at); });
    within(construct, [&] { check_body(loop.body); });
  });
}

void Checker::localize(const syntax::Locality& locality, const Value& outer) {
  const auto& [name, at] = locality.variable;
  Value own;
  if (outer.rank() == 0) {
    own = Value::of(build_.variable(name, outer.type));
  } else {
    ir::Array& array = build_.array(name, outer.type, outer.extents, at);
    if (!outer.lower_bounds.empty()) array.lower_bounds = outer.lower_bounds;
    own = Value::of(array);
  }
  if (locality.kind == syntax::Locality::Kind::local_init) assign(own, outer, at);
  scope_->declare(locality.variable, own);
}

void Checker::check_concurrent(const syntax::Statement& loop) {
  const Inside inside(*this, scope_);
  declare_locals(loop.specification);
  std::vector<Progression> indices;
  std::vector<Expr> counts;
  for (std::size_t index = 0; index + 1 < loop.operands.size(); index += 2) {
    const ir::Type type = integer_of(loop.operands[index], "a loop's index")->type;
    const std::vector<Expression>& range = loop.operands[index + 1].operands;
    const Expr first = ir::convert(integer_of(range[0], "a loop's bound"), type);
    indices.push_back(progression(first, integer_of(range[1], "a loop's bound"), range[2]));
    counts.push_back(indices.back().count);
  }

  std::vector<Value> outers;
  std::vector<Value> totals;
  std::vector<Builder::Fold> folds;
  for (const auto& [kind, operation, variable] : loop.localities) {
    outers.push_back(variable_of({Expression::Kind::name, variable.at, variable.text}));
    if (kind != syntax::Locality::Kind::reduce) continue;
    if (outers.back().rank() > 0) unsupported(variable.at, "reductions of arrays; use atomic_add");
    totals.push_back(outers.back());
    folds.push_back(build_.fold(reduction_named(operation, totals.back().type), variable.text,
                                totals.back().type));
  }

  const auto iteration = [&](Offsets counters) {
    const Inside own(*this, scope_);
    for (std::size_t axis = 0; axis < indices.size(); ++axis) {
      const auto& [first, step, count] = indices[axis];
      const Expression& name = loop.operands[2 * axis];
      scope_->declare({name.text, name.at},
                      Value::of(first + (ir::convert(counters[axis], first->type) * step)));
    }
    const Expression& mask = loop.operands.back();
    build_.branch(mask.is_absent() ? ir::logical(true) : condition_of(mask), [&] {
      auto fold = folds.begin();
      for (auto outer = outers.begin(); const syntax::Locality& locality : loop.localities) {
        if (locality.kind == syntax::Locality::Kind::reduce) {
          scope_->declare(locality.variable, Value::of(*(fold++)->accumulator));
        } else {
          localize(locality, *outer);
        }
        ++outer;
      }
      within({loop.label, 0, build_.new_label(), true}, [&] { check_body(loop.body); });
    });
  };
  // Counters have 32 bits. The host sees the true count, and refuses one that is larger.
  const std::vector<Expr> results = build_.concurrent(counts, loop.at, iteration, folds);
  for (std::size_t index = 0; index < folds.size(); ++index) {
    const Expr total = totals[index].element({}, loop.at);
    build_.assign(total, ir::apply(folds[index].op, {total, results[index]}), loop.at);
  }
}

}  // namespace sporkle::compiler
