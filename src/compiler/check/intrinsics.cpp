// Calls of the elemental intrinsics, and those that take whole arrays.
#include <algorithm>
#include <utility>

#include "compiler/check/checker.hpp"
#include "compiler/check/elementals.hpp"
#include "core/text.hpp"

namespace sporkle::compiler {
namespace {

void require_class(char letter, ir::Type type, const syntax::Expression& call, Location at) {
  const auto require = [&](bool holds, std::string_view wanted) {
    if (!holds) refuse(at, "'{}' takes {} here; got {}", call.text, wanted, name_of(type));
  };
  if (letter == 'i' || letter == 's') require(ir::is_integer(type), "an integer");
  if (letter == 'r') require(ir::is_real(type), "a real");
  if (letter == 'n') require(type != ir::Type::logical, "a number");
  if (letter == 'l') require(type == ir::Type::logical, "a logical");
}

// Like gfortran, it lets kinds differ where the wider one changes no value: not for bits.
std::vector<ir::Type> operand_types(std::string_view classes, std::span<const Value> values,
                                    std::span<const syntax::Expression* const> actuals,
                                    const syntax::Expression& call) {
  const auto class_of = [&](std::size_t index) {
    return classes[std::min(index, classes.size() - 1)];
  };
  std::optional<ir::Type> common;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const ir::Type type = values[index].type;
    const bool is_pattern = actuals[index]->kind == syntax::Expression::Kind::bits;
    if (is_pattern && call.text != "int" && classes[0] != 'i')
      refuse(actuals[index]->at, "a bit pattern must be inside int() or a bit intrinsic");
    require_class(class_of(index) == '=' ? classes[0] : class_of(index), type, call,
                  actuals[index]->at);
    if (is_pattern || (index > 0 && class_of(index) != '=')) continue;
    if (common && *common != type &&
        (ir::is_real(*common) != ir::is_real(type) || classes[0] == 'i' || classes[0] == 'a'))
      refuse(actuals[index]->at, "'{}' takes arguments of one type; got {} and {}", call.text,
             name_of(*common), name_of(type));
    common = std::max(common.value_or(type), type);
  }
  std::vector<ir::Type> types;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const bool is_common = index == 0 || class_of(index) == '=';
    types.push_back(is_common ? common.value_or(ir::Type::int64) : values[index].type);
    if (class_of(index) == 's') types.back() = ir::Type::int32;
  }
  return types;
}

}  // namespace

std::optional<Value> Checker::elemental_intrinsic(const Expression& call) {
  const Elemental* const elemental =
      find_elemental(call.text == "atan" && call.operands.size() == 2 ? "atan2" : call.text);
  if (elemental == nullptr) return std::nullopt;
  const bool is_chain = call.text == "min" || call.text == "max";
  std::vector<std::string> names = split(elemental->dummies, ' ');
  while (is_chain && names.size() < call.operands.size())
    names.push_back(fmt::format("a{}", names.size() + 1));
  Actuals actuals = associate(call, {names.begin(), names.end()},
                              call.text == "ishftc" ? 2 : elemental->classes.size());

  std::optional<ir::Type> kind;
  if (const Expression* const given =
          names.back() == "kind" ? std::exchange(actuals.back(), nullptr) : nullptr) {
    using enum syntax::TypeName::Base;
    kind = kind_of(elemental->gives_real ? real : integer, scalar_of(*given, "a kind"), given->at);
  }
  std::erase(actuals, nullptr);
  std::vector<Value> values;
  for (const Expression* const actual : actuals) values.push_back(value_of(*actual));
  const std::vector<ir::Type> types = operand_types(elemental->classes, values, actuals, call);

  return elementwise(std::move(values), call.at, [=, this, at = call.at](Offsets elements) {
    std::vector<Expr> operands(elements.size());
    std::ranges::transform(elements, types, operands.begin(), ir::convert);
    for (; is_chain && operands.size() > 2; operands.pop_back())
      operands[0] = elemental->rule({build_, std::array{operands[0], operands.back()}, kind, at});
    return elemental->rule({build_, operands, kind, at});
  });
}

Value Checker::reshaped(const Expression& call) {
  const Actuals actuals = associate(call, {"source", "shape"}, 2);
  const Value source = value_of(*actuals[0]);
  const Value shape = value_of(*actuals[1]);
  if (source.rank() != 1 || !source.extents[0]->is_constant() || shape.rank() != 1 ||
      shape.type != ir::Type::int32 || !shape.extents[0]->is_constant() ||
      shape.extents[0]->value.integer < 1 || shape.extents[0]->value.integer > 7)
    refuse(call.at, "here 'reshape' takes a list of constants, and a constant shape");
  Value result{source.type};
  Expr size = ir::whole(1, ir::Type::real64);
  for (std::int64_t axis = 0; axis < shape.extents[0]->value.integer; ++axis) {
    result.extents.push_back(shape.element(std::array{ir::integer(axis)}, call.at));
    if (result.extents.back()->value.integer < 1)
      refuse(actuals[1]->at, "here 'reshape' takes constant, positive extents");
    size = size * ir::convert(result.extents.back(), ir::Type::real64);
  }
  if (size->value.real > static_cast<double>(source.extents[0]->value.integer))
    refuse(call.at, "the source has too few elements for this shape");
  return table("constants", result, source, call.at);
}

std::optional<Value> Checker::array_intrinsic(const Expression& call) {
  using enum ir::Op;
  struct Row {
    std::string_view name;
    char takes;
    ir::Op op;
  };
  constexpr Row kReductions[] = {{"sum", 'n', add},        {"product", 'n', multiply},
                                 {"minval", 'n', minimum}, {"maxval", 'n', maximum},
                                 {"all", 'l', and_},       {"any", 'l', or_},
                                 {"count", 'l', add},      {"dot_product", 'n', add}};
  if (call.text == "reshape") return reshaped(call);
  const Row* const row = std::ranges::find(kReductions, call.text, &Row::name);
  if (row == std::end(kReductions)) return std::nullopt;

  std::vector<std::string_view> dummies{row->takes == 'l' ? "mask" : "array"};
  if (call.text == "dot_product") dummies = {"vector_a", "vector_b"};
  std::vector<Value> operands;
  for (const Expression* const actual : associate(call, dummies, dummies.size())) {
    operands.push_back(value_of(*actual));
    require_class(row->takes, operands.back().type, call, actual->at);
    if (operands.back().rank() == 0) refuse(actual->at, "'{}' takes an array", call.text);
  }
  const Value terms = elementwise(operands, call.at, [&](Offsets elements) {
    if (call.text == "count") return ir::select(elements[0], ir::integer(1), ir::integer(0));
    const ir::Type type = std::max(elements.front()->type, elements.back()->type);
    return elements.size() == 1 ? elements[0]
                                : ir::convert(elements[0], type) * ir::convert(elements[1], type);
  });
  Expr total = reduced(row->op, terms, call.at);
  if (ir::is_real(terms.type) &&
      (row->op == minimum || row->op == maximum)) {  // Of nothing, it is finite.
    const Expr huge = largest_of(terms.type);
    for (const Expr& extent : terms.extents)
      total = ir::select(ir::less(extent, ir::integer(1)),
                         row->op == minimum ? huge : ir::apply(negate, {huge}), total);
  }
  return Value::of(total);
}

Value Checker::intrinsic(const Expression& call) {
  for (const auto find :
       {&Checker::elemental_intrinsic, &Checker::array_intrinsic, &Checker::inquiry}) {
    if (std::optional<Value> value = (this->*find)(call)) return std::move(*value);
  }
  refuse(call.at, "'{}' is not declared, and the kernel language has no such intrinsic", call.text);
}

}  // namespace sporkle::compiler
