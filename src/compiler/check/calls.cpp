// Every call is expanded where it stands: GLSL could not pass an array to a function.
#include <algorithm>
#include <utility>

#include "compiler/check/checker.hpp"

namespace sporkle::compiler {

Checker::Actuals Checker::associate(const Expression& call,
                                    const std::vector<std::string_view>& dummies,
                                    std::size_t required) {
  Actuals actuals(dummies.size());
  for (std::size_t position = 0; const Expression& actual : call.operands) {
    const std::size_t index = actual.keyword.empty()
                                  ? position++
                                  : std::ranges::find(dummies, actual.keyword) - dummies.begin();
    if (index >= dummies.size() && actual.keyword.empty())
      refuse(actual.at, "here '{}' takes at most {} arguments", call.text, dummies.size());
    if (index >= dummies.size())
      refuse(actual.at, "here '{}' has no argument '{}'", call.text, actual.keyword);
    if (std::exchange(actuals[index], &actual) != nullptr)
      refuse(actual.at, "the argument '{}' is given twice", dummies[index]);
  }
  for (std::size_t index = 0; index < required; ++index) {
    if (actuals[index] == nullptr)
      refuse(call.at, "'{}' needs its argument '{}'", call.text, dummies[index]);
  }
  return actuals;
}

// An explicit shape takes the actual's elements in their order. That is slow, so where the host can
// tell that the two agree, they must.
Value Checker::with_extents(const Value& actual, const std::vector<Expr>& extents,
                            const std::string& name, Location at) {
  Value bound = actual;
  bound.extents.clear();
  bool is_reshaped = extents.size() != actual.rank();
  for (const Expr& declared : extents) {
    const std::size_t axis = bound.rank();
    const Expr& extent = bound.extents.emplace_back(build_.freeze(declared, "extent"));
    if (is_reshaped || axis + 1 == extents.size() || ir::same(extent, actual.extents[axis]))
      continue;
    is_reshaped =
        build_.is_in_thread() || (extent->is_constant() && actual.extents[axis]->is_constant());
    if (!is_reshaped)
      build_.match(actual.extents[axis], extent,
                   fmt::format("extent {} of '{}' is wrong", axis + 1, name), at);
  }
  if (!is_reshaped && ir::same(bound.extents.back(), actual.extents.back())) return bound;
  // The dummy may be declared with more elements than it is given.
  bound.element = [this, element = actual.element, extent = actual.extents.back(), name](
                      Offsets offsets, Location where) {
    std::vector<Expr> outer(offsets.begin(), offsets.end());
    outer.back() =
        build_.checked(outer.back(), extent, ir::integer(1),
                       fmt::format("the last subscript of what is passed as '{}'", name), where);
    return element(outer, where);
  };
  if (!is_reshaped) return bound;
  bound.element = [this, element = bound.element, given = actual.extents, own = bound.extents](
                      Offsets offsets, Location where) {
    Expr rest = offsets.back();
    for (std::size_t axis = own.size() - 1; axis-- > 0;) rest = (rest * own[axis]) + offsets[axis];
    std::vector<Expr> outer;
    for (const Expr& extent : std::span(given).first(given.size() - 1)) {
      rest = build_.freeze(rest);
      outer.push_back(ir::apply(ir::Op::remainder, {rest, extent}));
      rest = rest / extent;
    }
    outer.push_back(rest);
    return element(outer, where);
  };
  return bound;
}

Value Checker::bind_dummy(const syntax::Declaration& dummy, const Value& actual, Location at) {
  const std::string& name = dummy.name.text;
  const Value shape = shape_of(dummy);
  if (actual.type != shape.type)
    refuse(at, "the argument '{}' must be {}; got {}", name, name_of(shape.type),
           name_of(actual.type));
  const bool is_explicit = shape.rank() > 0 && std::ranges::count(shape.extents, nullptr) == 0;
  if (actual.rank() != shape.rank() && (!is_explicit || actual.rank() == 0))
    refuse(at, "the argument '{}' must have rank {}; got {}", name, shape.rank(), actual.rank());
  if (dummy.intent >= syntax::Intent::out && !actual.is_variable)
    refuse(at, "the argument '{}' is written, so it must be a variable", name);
  if (dummy.is_value && shape.rank() > 0)
    unsupported(dummy.name.at, "arrays with the attribute 'value'");

  Value bound = actual;
  bound.is_variable &= dummy.intent != syntax::Intent::in;
  bound.lower_bounds = shape.lower_bounds;
  bound.is_dummy = true;
  if (is_explicit) return with_extents(bound, shape.extents, name, at);
  if (shape.rank() > 0) return bound;

  const Expr scalar = actual.element({}, at);
  if (dummy.is_value && dummy.intent != syntax::Intent::in) {
    const Value copy = Value::of(build_.variable(name, shape.type));
    assign(copy, Value::of(scalar), at);
    return copy;
  }
  if (!bound.is_variable) return Value::of(build_.freeze(scalar, name));
  if (scalar->array == nullptr) return bound;
  std::vector<Expr> offsets =
      scalar->operands;  // The element stays the same if its subscripts change.
  for (Expr& offset : offsets) offset = build_.freeze(offset);
  bound.element = [&array = *scalar->array, offsets](Offsets /*none*/, Location where) {
    return ir::load(array, offsets, where);
  };
  return bound;
}

void Checker::check_procedure(const syntax::Procedure& procedure) {
  for (const auto& [name, at] : procedure.dummies) {
    if (!scope_->symbols.contains(name))
      refuse(at, "the argument '{}' is not declared; kernels have no implicit types", name);
  }
  declare_locals(procedure.specification);
  declare_procedures(procedure.procedures);
  callers_.push_back(&procedure);
  std::vector<Construct> outer = std::exchange(constructs_, {});
  within({"", build_.new_label()}, [&] { check_body(procedure.body); });
  constructs_ = std::move(outer);
  callers_.pop_back();
}

Value Checker::expand(const Callee& callee, const std::vector<Value>& actuals, Location at) {
  const syntax::Procedure& procedure = *callee.procedure;
  if (std::ranges::count(callers_, &procedure) > 0) unsupported(at, "recursion");
  const Inside inside(*this, callee.host);
  callers_.push_back(&procedure);  // Its declarations may call functions too.
  declare_dummies(
      procedure.specification, [&](const syntax::Declaration& declaration) -> std::optional<Value> {
        const auto dummy =
            std::ranges::find(procedure.dummies, declaration.name.text, &syntax::Name::text);
        if (dummy == procedure.dummies.end()) return std::nullopt;
        return bind_dummy(declaration, actuals[dummy - procedure.dummies.begin()], at);
      });
  check_procedure(procedure);
  callers_.pop_back();
  if (!procedure.result) return Value::of(ir::logical(false));

  const auto result = scope_->symbols.find(procedure.result->text);
  if (result == scope_->symbols.end() || !std::holds_alternative<Value>(result->second))
    refuse(procedure.result->at, "the result '{}' is not declared; kernels have no implicit types",
           procedure.result->text);
  Value value = std::get<Value>(result->second);
  if (procedure.is_elemental && value.rank() > 0)
    refuse(procedure.name.at, "an elemental function's result must be a scalar");
  value.is_variable = false;
  value.lower_bounds.clear();
  return value;
}

Value Checker::call(const Callee& callee, const Expression& call) {
  const syntax::Procedure& procedure = *callee.procedure;
  std::vector<std::string_view> dummies(procedure.dummies.size());
  std::ranges::transform(procedure.dummies, dummies.begin(), &syntax::Name::text);
  std::vector<Value> actuals;
  for (const Expression* const actual : associate(call, dummies, dummies.size())) {
    actuals.push_back(value_of(*actual));
    // Any but a pure function might change what an expression's elements are made from.
    const bool is_expression = actual->kind == Expression::Kind::operation ||
                               (actual->kind == Expression::Kind::reference &&
                                std::get_if<Value>(scope_->find(actual->text)) == nullptr);
    if (!(procedure.result && procedure.is_pure) && is_expression)
      actuals.back() = copy_of(actuals.back(), actual->at);
  }
  const auto model =
      std::ranges::find_if(actuals, [](const Value& actual) { return actual.rank() > 0; });
  if (!procedure.is_elemental || model == actuals.end()) return expand(callee, actuals, call.at);

  if (procedure.result) {
    return elementwise(actuals, call.at, [this, callee, at = call.at](Offsets elements) {
      std::vector<Value> scalars(elements.size());
      std::ranges::transform(elements, scalars.begin(),
                             [](const Expr& element) { return Value::of(element); });
      return expand(callee, scalars, at).element({}, at);
    });
  }
  for (Value& actual : actuals) {
    conform(actual, *model, call.at);
    if (actual.rank() == 0) actual = copy_of(actual, call.at);
  }
  build_.concurrent(model->extents, call.at, [&](Offsets offsets) {
    std::vector<Value> elements;
    for (const Value& actual : actuals) {
      elements.push_back(
          Value::of(actual.element(actual.rank() > 0 ? offsets : Offsets(), call.at)));
      elements.back().is_variable = actual.is_variable;
    }
    expand(callee, elements, call.at);
  });
  return {};
}

void Checker::call_subroutine(const Expression& call) {
  const Symbol* const symbol = scope_->find(call.text);
  if (const auto* const builtin = std::get_if<Builtin>(symbol)) {
    workgroup_subroutine(builtin->name, call);
    return;
  }
  const auto* const callee = std::get_if<Callee>(symbol);
  if (callee == nullptr || callee->procedure->result)
    refuse(call.at, "'{}' is not a subroutine of this file, or one from 'use sporkle_kernel'",
           call.text);
  this->call(*callee, call);
}

}  // namespace sporkle::compiler
