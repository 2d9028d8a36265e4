#include <algorithm>
#include <utility>

#include "compiler/check/checker.hpp"

namespace sporkle::compiler {

ir::Type Checker::kind_of(syntax::TypeName::Base base, const Expr& kind, Location at) {
  using enum syntax::TypeName::Base;
  if (!kind->is_constant() || !ir::is_integer(kind->type))
    refuse(at, "a kind must be a constant integer");
  const std::int64_t bytes = kind->value.integer;
  if (base == logical) return ir::Type::logical;
  if (bytes != 4 && bytes != 8)
    unsupported(at, fmt::format("{} of kind {}; it has kinds 4 and 8",
                                base == real ? "reals" : "integers", bytes));
  if (base == real) return bytes == 4 ? ir::Type::real32 : ir::Type::real64;
  return bytes == 4 ? ir::Type::int32 : ir::Type::int64;
}

ir::Type Checker::type_of(const syntax::TypeName& name) {
  return kind_of(name.base, name.kind.is_absent() ? ir::integer(4) : scalar_of(name.kind, "a kind"),
                 name.kind.at);
}

Value Checker::shape_of(const syntax::Declaration& declaration) {
  constexpr std::size_t kMostDimensions = 7;
  if (declaration.bounds.size() > kMostDimensions)
    refuse(declaration.name.at, "an array may have at most {} dimensions", kMostDimensions);
  const auto bound_of = [this](const Expression& bound) {
    return ir::convert(integer_of(bound, "a bound"), ir::Type::int32);
  };
  Value shape{type_of(declaration.type)};
  for (const Expression& bounds : declaration.bounds) {
    const bool is_range = bounds.kind == Expression::Kind::range;
    if (is_range && !bounds.operands[2].is_absent()) refuse(bounds.at, "bounds take no stride");
    const bool has_lower = is_range && !bounds.operands[0].is_absent();
    const Expression& upper = is_range ? bounds.operands[1] : bounds;
    const Expr lower =
        has_lower ? build_.freeze(bound_of(bounds.operands[0]), "lower") : ir::integer(1);
    shape.lower_bounds.push_back(lower);
    shape.extents.push_back(
        upper.is_absent() ? nullptr
                          : ir::apply(ir::Op::maximum,
                                      {bound_of(upper) - lower + ir::integer(1), ir::integer(0)}));
  }
  return shape;
}

Value Checker::table(const std::string& name, const Value& shape, const Value& values,
                     Location at) {
  constexpr std::int64_t kMostValues = 4096;
  ir::Array& array = program_.arrays.emplace_back(program_.arrays.size(), name, shape.type,
                                                  ir::Array::Storage::table);
  array.extents = shape.extents;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis)
    array.lower_bounds.push_back(shape.lower_bound(axis));
  if (array.size() > kMostValues)
    refuse(at, "a constant array may have at most {} elements", kMostValues);
  build_.spend(static_cast<int>(array.size()), at);
  for (std::int64_t index = 0; index < array.size(); ++index) {
    std::vector<Expr> offsets;
    offsets.reserve(values.rank());
    std::int64_t rest = index;
    for (const Expr& extent : values.extents)
      offsets.push_back(
          ir::integer(std::exchange(rest, rest / extent->value.integer) % extent->value.integer));
    const Expr element = ir::convert(values.element(offsets, at), shape.type);
    if (!element->is_constant()) refuse(at, "the value of '{}' must be constant", name);
    array.values.push_back(element->value);
  }
  return Value::of(array);
}

Value Checker::parameter(const syntax::Declaration& declaration) {
  const auto& [name, at] = declaration.name;
  if (declaration.initial.is_absent()) refuse(at, "the parameter '{}' needs a value", name);
  const Value shape = shape_of(declaration);
  const Value value = value_of(declaration.initial);
  const auto is_constant = [](const Expr& extent) { return extent && extent->is_constant(); };
  if (!std::ranges::all_of(shape.extents, is_constant) ||
      !std::ranges::all_of(value.extents, is_constant))
    refuse(at, "the shape of the parameter '{}' must be constant", name);
  require_assignable(value.type, shape.type, at);
  conform(value, shape, at);
  const Value constants = table(name, shape, value, at);
  return shape.rank() > 0 ? constants : Value::of(constants.element({}, at));
}

Value Checker::local(const syntax::Declaration& declaration, bool is_shared) {
  const auto& [name, at] = declaration.name;
  if (declaration.intent != syntax::Intent::unstated || declaration.is_value)
    refuse(at, "'{}' is not an argument", name);
  if (!declaration.initial.is_absent())
    unsupported(
        at, "initial values, which Fortran keeps between calls; assign it, or make it a parameter");
  Value shape = shape_of(declaration);
  if (std::ranges::count(shape.extents, nullptr) > 0)
    refuse(at, "only an argument may have an assumed shape");
  if (shape.rank() == 0 && !is_shared) return Value::of(build_.variable(name, shape.type));
  for (Expr& extent : shape.extents) extent = build_.freeze(extent, "extent");
  if (is_shared && !std::ranges::all_of(shape.extents, &ir::Node::is_constant))
    refuse(at, "the shape of a shared array must be constant");
  ir::Array& array = is_shared
                         ? program_.arrays.emplace_back(program_.arrays.size(), name, shape.type,
                                                        ir::Array::Storage::shared)
                         : build_.array(name, shape.type, shape.extents, at);
  array.extents = shape.extents;
  array.lower_bounds = shape.lower_bounds;
  return Value::of(array);
}

void Checker::declare_procedures(const std::vector<syntax::Procedure>& procedures) {
  for (const syntax::Procedure& procedure : procedures) {
    build_.spend(1, procedure.name.at);
    scope_->declare(procedure.name, Callee{&procedure, scope_});
  }
}

// Scalars come first, since an array's bounds may use one that is declared after it.
void Checker::declare_dummies(const syntax::Specification& specification, const Binder& binder) {
  for (const syntax::Use& use : specification.uses) import_names(use);
  std::vector<const syntax::Declaration*> arrays;
  const auto bind = [&](const syntax::Declaration& declaration) {
    if (std::optional<Value> value = binder(declaration))
      scope_->declare(declaration.name, std::move(*value));
  };
  for (const syntax::Declaration& declaration : specification.declarations) {
    build_.spend(1, declaration.name.at);
    if (declaration.is_parameter) {
      scope_->declare(declaration.name, parameter(declaration));
    } else if (declaration.bounds.empty()) {
      bind(declaration);
    } else {
      arrays.push_back(&declaration);
    }
  }
  for (const syntax::Declaration* const array : arrays) bind(*array);
}

void Checker::declare_locals(const syntax::Specification& specification) {
  std::set<std::string> seen;
  std::set<std::string> shared;
  for (const auto& [name, at] : specification.shared) {
    require_cooperative("!@shared", at);
    if (scope_->symbols.contains(name)) refuse(at, "only a local variable can be shared");
    shared.insert(name);
  }
  for (const syntax::Declaration& declaration : specification.declarations) {
    const auto& [name, at] = declaration.name;
    if (!seen.insert(name).second) refuse(at, "'{}' is declared twice", name);
    if (const auto known = scope_->symbols.find(name);
        known != scope_->symbols.end() && std::holds_alternative<Value>(known->second))
      continue;
    scope_->declare(declaration.name, declaration.is_parameter
                                          ? parameter(declaration)
                                          : local(declaration, shared.contains(name)));
  }
  for (const auto& [name, at] : specification.shared) {
    if (!seen.contains(name)) refuse(at, "'{}' is not declared here", name);
  }
}

}  // namespace sporkle::compiler
