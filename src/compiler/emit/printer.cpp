#include "compiler/emit/printer.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <map>
#include <numeric>
#include <ranges>

namespace sporkle::compiler {
namespace {

using ir::Op;

std::string mangled(char kind, std::size_t id, std::string_view name) {
  constexpr std::size_t kLongest = 32;
  std::string result = fmt::format("{}{}_", kind, id);
  for (const char letter : name.substr(0, kLongest)) {
    const bool is_plain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9');
    if (is_plain || !result.ends_with('_')) result += is_plain ? letter : '_';
  }
  if (result.ends_with('_')) result.pop_back();
  return result;
}

}  // namespace

std::string Printer::bare_name(const ir::Variable& variable) {
  return mangled('v', variable.id, variable.name);
}

std::string Printer::bare_name(const ir::Array& array) {
  return mangled('a', array.id, array.name);
}

std::string Printer::name(const ir::Variable& variable) {
  const bool is_own = !owner().empty() && std::ranges::binary_search(launch_.privates, variable.id,
                                                                     {}, &ir::Variable::id);
  return std::string(is_own ? owner() : "") + bare_name(variable);
}

std::string Printer::name(const ir::Array& array) {
  return std::string(array.storage == ir::Array::Storage::own ? owner() : "") + bare_name(array);
}

std::string Printer::literal(ir::Number value, ir::Type type) {
  if (ir::is_real(type)) return real_literal(value.real, type);
  if (type == ir::Type::logical) return value.integer != 0 ? "true" : "false";
  const std::string_view suffix = type == ir::Type::int64 ? "L" : "";
  if (value.integer >= 0) return fmt::format("{}{}", value.integer, suffix);
  const bool is_least = value == ir::identity_of(Op::maximum, type)->value;
  return is_least ? fmt::format("({}{} - 1{})", value.integer + 1, suffix, suffix)
                  : fmt::format("({}{})", value.integer, suffix);
}

std::string Printer::operation(Op op, ir::Type type, const Texts& operands) {
  static const std::map<Op, std::string_view> symbols{
      {Op::equal, "=="},  {Op::less, "<"},   {Op::less_or_equal, "<="}, {Op::and_, "&&"},
      {Op::or_, "||"},    {Op::add, "+"},    {Op::subtract, "-"},       {Op::multiply, "*"},
      {Op::bit_and, "&"}, {Op::bit_or, "|"}, {Op::bit_xor, "^"}};
  if (op == Op::select) return fmt::format("({} ? {} : {})", operands[0], operands[1], operands[2]);
  if (op == Op::not_ || op == Op::negate)
    return fmt::format("({}{})", op == Op::not_ ? '!' : '-', operands[0]);
  if (op == Op::bit_xor && type == ir::Type::logical)
    return fmt::format("({} != {})", operands[0], operands[1]);
  if (const auto symbol = symbols.find(op); symbol != symbols.end())
    return fmt::format("({} {} {})", operands[0], symbol->second, operands[1]);
  return fmt::format("{}_{}({})", name_of(op), suffix_of(type), fmt::join(operands, ", "));
}

std::string Printer::text(const ir::Expr& expr) {
  if (expr->op == Op::constant) return literal(expr->value, expr->type);
  if (expr->op == Op::variable) return name(*expr->variable);
  if (expr->op == Op::load) return loaded(*expr->array, place(*expr));
  if (std::optional<std::string> own = special(*expr)) return std::move(*own);
  Texts operands;
  for (const ir::Expr& operand : expr->operands) operands.push_back(text(operand));
  if (expr->op == Op::convert)
    return fmt::format("CAST({}, {})", spelling_of(expr->type), operands[0]);
  return operation(expr->op, expr->operands[0]->type, operands);
}

std::string Printer::place(const ir::Node& access) {
  const ir::Array& array = *access.array;
  const std::size_t rank = array.extents.size();
  std::string place = "0";
  for (std::size_t step = 0; step < rank; ++step) {
    const std::size_t axis = variant_.row_major.contains(&array) ? step : rank - 1 - step;
    std::string offset =
        variant_.is_checked ? text(access.operands[axis]) : offset_text(access.operands[axis]);
    const std::string extent = text(array.extents[axis]);
    if (variant_.is_checked) {
      const int where = (access.at.line * ir::frame::kColumns) +
                        std::min(access.at.column, ir::frame::kColumns - 1);
      offset = fmt::format("checked_i32(FRAME {}, {}, {}, {}u, {}u)", offset,
                           text(array.lower_bounds[axis]), extent, where,
                           (array.id * ir::frame::kDimensions) + axis);
    }
    place = step == 0 ? offset : fmt::format("({} * {} + {})", place, extent, offset);
  }
  return place;
}

std::string Printer::table_values(const ir::Array& table) {
  Texts values;
  for (const ir::Number& value : table.values) values.push_back(literal(value, table.type));
  if (values.empty()) values.push_back(literal({}, table.type));
  return fmt::format("{}", fmt::join(values, ", "));
}

void Printer::open(std::string_view heading) {
  line("{} {{", heading);
  indent_ += 2;
}

void Printer::close(std::string_view ending) {
  indent_ -= 2;
  line("{}", ending);
}

void Printer::print_branch(const ir::Statement& branch) {
  open(fmt::format("if ({})", text(branch.operands[0])));
  print(branch.body);
  if (!branch.otherwise.empty()) {
    indent_ -= 2;
    open("} else");
    print(branch.otherwise);
  }
  close();
}

// GLSL has no goto, so an exit from several levels breaks out of each in turn.
void Printer::print_exit(int label) {
  if (breakables_.back().label != label) {
    line("leaving = {};", label);
    auto level = breakables_.rbegin();
    for (; level->label != label; ++level) level->is_passed = true;
    level->is_left_from_afar = true;
  }
  line("break;");
}

void Printer::print_breakable(const ir::Statement& statement) {
  const bool is_loop = statement.kind == ir::Statement::Kind::loop;
  open(is_loop ? fmt::format("{}while ({})", prefix_of(statement), text(statement.operands[0]))
               : "do");
  breakables_.push_back({statement.label});
  print(statement.body);
  close(is_loop ? "}" : "} while (false);");
  if (breakables_.back().is_left_from_afar)
    line("if (leaving == {}) leaving = 0;", statement.label);
  if (breakables_.back().is_passed) line("if (leaving != 0) break;");
  breakables_.pop_back();
}

void Printer::print(const ir::Statement& statement) {
  using enum ir::Statement::Kind;
  if (statement.kind == assign || statement.kind == atomic_add) {
    const ir::Node& target = *statement.operands[0];
    const std::string value = text(statement.operands[1]);
    if (target.variable != nullptr) {
      line("{} = {};", name(*target.variable), value);
    } else {
      line("{};", statement.kind == assign ? stored(*target.array, place(target), value)
                                           : added(*target.array, place(target), value));
    }
  } else if (statement.kind == branch) {
    print_branch(statement);
  } else if (statement.kind == exit) {
    print_exit(statement.label);
  } else if (statement.kind == barrier) {
    print_barrier();
  } else {
    print_breakable(statement);
  }
}

void Printer::print(std::span<const ir::Statement> block) {
  for (const ir::Statement& statement : block) {
    print(statement);
    if (statement.kind == ir::Statement::Kind::exit) break;
  }
}

void Printer::declare_privates(bool with_values) {
  for (const ir::Variable* const variable : launch_.privates)
    line("{} {}{};", spelling_of(variable->type), bare_name(*variable),
         with_values ? " = " + literal({}, variable->type) : "");
  for (const ir::Array* const array : launch_.arrays) {
    if (array->storage == ir::Array::Storage::own)
      line("{} {}[{}];", spelling_of(array->type), bare_name(*array),
           std::max<std::int64_t>(array->size(), 1));
  }
}

void Printer::read_fields() {
  for (const auto& [variable, word] : launch_.inputs)
    line("{} = decode_{}(FRAME block + {}u);", name(*variable), suffix_of(variable->type), word);
  for (const auto& [variable, word] : launch_.residents)
    line("{} = decode_{}(FRAME {}u);", name(*variable), suffix_of(variable->type), word);
}

void Printer::write_results() {
  for (std::size_t index = 0; const auto& [variable, word] : launch_.results) {
    const ir::Variable& value =
        launch_.reductions.empty() ? *variable : *launch_.reductions[index++].accumulator;
    line("encode_{}(FRAME {}u, {});", suffix_of(value.type), word, name(value));
  }
}

std::string Printer::partial_word(std::size_t reduction, std::string_view group) {
  return fmt::format("WORD({}u) + 2u * ({}u + {})", ir::frame::kPartials,
                     reduction * ir::frame::kMostPartials, group);
}

void Printer::add_partials(std::string_view group) {
  for (std::size_t index = 0; const auto& [op, accumulator, result] : launch_.reductions) {
    const std::string partial =
        fmt::format("decode_{}(FRAME {})", suffix_of(result->type), partial_word(index++, group));
    line("{} = {};", name(*accumulator),
         operation(op, result->type, {name(*accumulator), partial}));
  }
}

void Printer::begin_accumulators() {
  for (const auto& [op, accumulator, result] : launch_.reductions)
    line("{} = {};", name(*accumulator), text(ir::identity_of(op, result->type)));
}

std::vector<std::size_t> Printer::counter_order() const {
  std::vector<std::size_t> order(launch_.counters.size());
  std::iota(order.begin(), order.end(), 0);
  if (program_.form == KernelForm::cooperative) return order;
  std::map<const ir::Variable*, double> closeness;
  ir::for_each_node(launch_.body, [&](const ir::Expr& access) {
    if (access->array == nullptr || !access->array->is_buffer()) return;
    const std::size_t rank = access->operands.size();
    const double weight = launch_.written.contains(access->array) ? 1.5 : 1;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::size_t distance =
          variant_.row_major.contains(access->array) ? rank - 1 - axis : axis;
      ir::for_each_node(access->operands[axis], [&](const ir::Expr& node) {
        closeness[node->variable] += weight / static_cast<double>(1U << (3 * distance));
      });
    }
  });
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t counter) {
    return closeness[launch_.counters[counter]];
  });
  return order;
}

std::string Printer::count(std::size_t counter) {
  return fmt::format("CAST(uint, {})", text(launch_.counts[counter]));
}

void Printer::declare_counters(std::string position, std::size_t first) {
  const std::vector<std::size_t> order = counter_order();
  for (std::size_t index = first; index < order.size(); ++index) {
    const std::string extent = count(order[index]);
    line("int {} = CAST(int, {}{});", name(*launch_.counters[order[index]]), position,
         index + 1 < order.size() ? " % " + extent : "");
    position += " / " + extent;
  }
}

}  // namespace sporkle::compiler
