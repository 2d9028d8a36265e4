#include "compiler/emit/printer.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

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

// Whether the loop's index is a subscript that is proven to stay within an array.
bool walks_an_array(const ir::Statement& loop, const Variant& variant) {
  bool walks = false;
  if (loop.progression.empty()) return walks;
  ir::for_each_node(loop.body, [&](const ir::Expr& node) {
    walks |= node->op == Op::checked && !variant.tests(node->check) &&
             ir::constant_difference(ir::unchecked(node), loop.progression[0]).has_value();
  });
  return walks;
}

}  // namespace

bool has_guards(const ir::Statement& statement, const Variant& variant) {
  const auto is_guard = [&](const ir::Node& node) { return variant.tests(node.check); };
  return variant.tests(statement.check) ||
         std::ranges::any_of(statement.operands,
                             [&](const ir::Expr& each) { return ir::any_node(each, is_guard); }) ||
         has_guards(statement.body, variant) || has_guards(statement.otherwise, variant);
}

bool has_guards(const ir::Block& block, const Variant& variant) {
  return std::ranges::any_of(
      block, [&](const ir::Statement& statement) { return has_guards(statement, variant); });
}

std::size_t shared_bytes_of(const ir::Launch& launch) {
  std::size_t bytes = 0;
  for (const ir::Array* const array : launch.arrays) {
    if (array->storage == ir::Array::Storage::shared)
      bytes += array->size() * bits_of(array->type) / 8;
  }
  return bytes;
}

Owners owners_of(const ir::Launch& launch, const Variant& variant) {
  Owners owners;
  if (launch.claimed.empty()) return owners;
  ir::for_each_statement(launch.body, [&](const ir::Statement& statement) {
    if (variant.tests(statement.check)) owners.in_frame.insert(statement.operands[0]->array);
  });
  ir::for_each_node(launch.body, [&](const ir::Expr& node) {
    if (node->array != nullptr && variant.tests(node->check)) owners.in_frame.insert(node->array);
  });
  for (const ir::Array* const array : launch.arrays) {
    const std::int64_t words = owners.nearby_words + array->size();
    if (shared_bytes_of(launch) + (words * sizeof(std::uint32_t)) <= variant.most_shared_bytes &&
        owners.in_frame.erase(array) > 0)
      owners.nearby[array] = std::exchange(owners.nearby_words, std::max<std::int64_t>(words, 1));
  }
  return owners;
}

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
  if (expr->op == Op::load) return loaded(*expr->array, claimed_place(*expr, expr->check));
  if (expr->op == Op::checked) {
    if (!variant_.tests(expr->check)) return text(expr->operands[0]);
    return fmt::format("WITHIN({}, {}, {}, {}u)", text(expr->operands[0]), text(expr->operands[1]),
                       text(expr->operands[2]), expr->check->id + 1);
  }
  if (std::optional<std::string> own = special(*expr)) return std::move(*own);
  Texts operands;
  for (const ir::Expr& operand : expr->operands) operands.push_back(text(operand));
  if (expr->op == Op::convert)
    return fmt::format("CAST({}, {})", spelling_of(expr->type), operands[0]);
  return operation(expr->op, expr->operands[0]->type, operands);
}

bool Printer::is_guarded(const ir::Node& access) const {
  return std::ranges::any_of(access.operands, [this](const ir::Expr& offset) {
    return ir::any_node(offset,
                        [this](const ir::Node& node) { return variant_.tests(node.check); });
  });
}

std::string Printer::place(const ir::Node& access) {
  const ir::Array& array = *access.array;
  const std::size_t rank = array.extents.size();
  std::string place = "0";
  for (std::size_t step = 0; step < rank; ++step) {
    const std::size_t axis = variant_.row_major.contains(&array) ? step : rank - 1 - step;
    const std::string offset = offset_text(access.operands[axis]);
    place = step == 0 ? offset
                      : fmt::format("({} * {} + {})", place, text(array.extents[axis]), offset);
  }
  if (rank < 2 || !is_guarded(access)) return place;
  // A check that fails gives zero, but in an empty array the other offsets would still lead
  // outside.
  Texts filled;
  for (const ir::Expr& extent : array.extents) filled.push_back(text(extent) + " > 0");
  return fmt::format("({} * CAST(int, {}))", place, fmt::join(filled, " && "));
}

int Printer::workgroup_size() const {
  const auto [x, y, z] = program_.local_size.value_or(std::array{1, 1, 1});
  return x * y * z;
}

// Barriers order only the threads of one workgroup. So with them a buffer's element is claimed
// twice: by the workgroup for the whole launch, and by the thread until the next barrier.
std::string Printer::claimed_place(const ir::Node& access, const ir::Check* check) {
  std::string where = place(access);
  if (!variant_.tests(check)) return where;
  const ir::Array& array = *access.array;
  const auto claim = [&](std::string_view macro, const std::string& owners,
                         const std::string& first, const std::string& claimant, ir::Use use) {
    where = fmt::format("{}({}, {}, {}, {}, {}u, {}u)", macro, where, owners, first, claimant,
                        static_cast<int>(use), check->id + 1);
  };
  const auto owners_at = [&](std::size_t set) {
    return fmt::format("WORD({}u) + WORD(BLOCK + {}u)", ir::frame::kOwners,
                       launch_.owners_word(array) + set);
  };
  std::string iteration = "0u";
  for (std::size_t axis = 0; axis < launch_.counters.size(); ++axis)
    iteration = fmt::format("({} * {} + CAST(uint, {}))", iteration, count(axis),
                            name(*launch_.counters[axis]));
  const std::string thread =
      program_.thread != nullptr ? fmt::format("CAST(uint, {})", name(*program_.thread)) : "";

  if (array.is_buffer()) {
    claim("CLAIM", owners_at(0), fmt::format("WORD(BLOCK + {}u)", launch_.block_words),
          thread.empty() || launch_.has_barriers
              ? iteration
              : fmt::format("({} * {}u + {})", iteration, workgroup_size(), thread),
          check->use);
    if (launch_.has_barriers)
      claim("CLAIM", owners_at(1), "phase", thread, check->use_in_workgroup);
  } else if (owners_.nearby.contains(&array)) {
    claim("CLAIM_NEARBY", fmt::format("{}u", owners_.nearby.at(&array)), "phase", thread,
          check->use_in_workgroup);
  } else {
    claim("CLAIM", fmt::format("{} + {} * {}u", owners_at(1), iteration, array.size()), "phase",
          thread, check->use_in_workgroup);
  }
  return where;
}

void Printer::print_next_phase() {
  if (!owners_.in_frame.empty() || !owners_.nearby.empty())
    line("if (phase <= {}u) phase += {}u;", ir::frame::kMostTokens, workgroup_size() + 1);
}

std::string Printer::table_values(const ir::Array& table) {
  Texts values;
  for (const ir::Number& value : table.values) values.push_back(table_element(table, value));
  if (values.empty()) values.push_back(table_element(table, {}));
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
  if (is_loop) {
    // After a fault it might never end. But a GPU cannot overlap the loads of a loop that asks.
    const bool ends_at_fault = !(statement.trips && statement.trips->is_constant()) &&
                               has_guards(statement, variant_) && !ir::holds_barrier(statement) &&
                               !walks_an_array(statement, variant_);
    open(fmt::format("{}while ({}{})", prefix_of(statement), text(statement.operands[0]),
                     ends_at_fault ? " && NO_FAULT" : ""));
    begin_lap(statement);
  } else {
    open("do");
  }
  breakables_.push_back({statement.label});
  print(statement.body);
  close(is_loop ? "}" : "} while (false);");
  if (breakables_.back().is_left_from_afar)
    line("if (leaving == {}) leaving = 0;", statement.label);
  if (breakables_.back().is_passed) line("if (leaving != 0) break;");
  breakables_.pop_back();
}

void Printer::print_store(const ir::Statement& store) {
  const ir::Node& target = *store.operands[0];
  const auto storing = [&](const std::string& where, const std::string& value) {
    return store.kind == ir::Statement::Kind::assign ? stored(*target.array, where, value)
                                                     : added(*target.array, where, value);
  };
  if (!is_guarded(target) && !variant_.tests(store.check)) {
    line("{};", storing(place(target), text(store.operands[1])));
    return;
  }
  open("");
  line("{} item = {};", spelling_of(target.type), text(store.operands[1]));
  line("PLACE spot = {};", claimed_place(target, store.check));
  line("if (NO_FAULT) {};", storing("spot", "item"));
  close();
}

void Printer::print(const ir::Statement& statement) {
  using enum ir::Statement::Kind;
  if (statement.kind == assign || statement.kind == atomic_add) {
    if (const ir::Variable* const target = statement.operands[0]->variable) {
      line("{} = {};", name(*target), text(statement.operands[1]));
    } else {
      print_store(statement);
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
    line("{} {}{}{};", spelling_of(variable->type), turn_, bare_name(*variable),
         with_values ? " = " + literal({}, variable->type) : "");
  for (const ir::Array* const array : launch_.arrays) {
    if (array->storage != ir::Array::Storage::own) continue;
    const std::string declaration =
        fmt::format("{} {}{}[{}]", element_type(*array), turn_, bare_name(*array),
                    std::max<std::int64_t>(array->size(), 1));
    if (with_values && variant_.cleared.contains(array)) {
      declare_cleared(*array, declaration);
    } else {
      line("{};", declaration);
    }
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
  end_block();
}

void Printer::begin_accumulators() {
  for (const auto& [op, accumulator, result] : launch_.reductions)
    line("{} = {};", name(*accumulator), text(ir::identity_of(op, result->type)));
}

bool Printer::has_real_sums() const {
  return std::ranges::any_of(launch_.reductions, [](const ir::Reduction& reduction) {
    return ir::is_real_sum(reduction.op, reduction.result->type);
  });
}

void Printer::declare_totals() {
  for (const auto& [op, accumulator, result] : launch_.reductions) {
    if (ir::is_real_sum(op, result->type))
      line("precise {} total_{} = {};", spelling_of(result->type), name(*accumulator),
           literal({}, result->type));
  }
}

void Printer::end_block() {
  for (const auto& [op, accumulator, result] : launch_.reductions) {
    if (ir::is_real_sum(op, result->type))
      line("{{ {1} lost = rounding_error_{2}(total_{0}, {0}); total_{0} += {0}; {0} = lost; }}",
           name(*accumulator), spelling_of(result->type), suffix_of(result->type));
  }
}

void Printer::end_sums() {
  for (const auto& [op, accumulator, result] : launch_.reductions) {
    if (ir::is_real_sum(op, result->type)) line("{0} += total_{0};", name(*accumulator));
  }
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
