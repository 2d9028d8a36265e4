// A workgroup is one call. It runs its span of iterations row by row, so that the innermost loop
// is a plain one that the C compiler can vectorise.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/emit/printer.hpp"
#include "device/source.hpp"
#include "shaders/c_carries.hpp"
#include "shaders/c_checks.hpp"
#include "shaders/c_library.hpp"
#include "shaders/common_library.hpp"

namespace sporkle::compiler {
namespace {

constexpr int kLapsPerPoll = 1 << 16;

bool is_brief(const ir::Statement& loop) {
  constexpr std::int64_t kMostTrips = 1024;
  return loop.trips && loop.trips->is_constant() && loop.trips->value.integer <= kMostTrips;
}

// Whether it may go on for very long. A plain innermost loop cannot, and is left to be vectorised.
bool is_open_ended(const ir::Statement& statement) {
  if (statement.kind != ir::Statement::Kind::loop || is_brief(statement)) return false;
  bool found = !statement.trips || std::ranges::any_of(statement.body, ir::escapes) ||
               (statement.trips->is_constant() && statement.trips->value.integer >= INT32_MAX);
  ir::for_each_statement(statement.body, [&](const ir::Statement& inner) {
    found |= inner.kind == ir::Statement::Kind::loop && !is_brief(inner);
  });
  return found;
}

class CPrinter final : public Printer {
 public:
  using Printer::Printer;

  std::string print_launch(std::size_t number) {
    line("\n// Line {}.", launch_.at.line);
    open(fmt::format("struct workgroup_{}", number));
    declare_workgroup(number);
    close("};");
    line("EXPORT const int64_t scratch_bytes_{0} = sizeof(struct workgroup_{0});\n", number);

    Texts parameters{"uint* restrict frame"};
    Texts arguments{"CAST(uint*, buffers[0])"};
    for (const ir::Array* const array : launch_.buffers) {
      parameters.push_back(fmt::format("{}* restrict {}", element_of(*array), name(*array)));
      arguments.push_back(
          fmt::format("CAST({}*, buffers[{}])", element_of(*array), arguments.size()));
    }
    open(
        fmt::format("static void run_{0}({1}, uint block, int64_t group, struct workgroup_{0}* "
                    "restrict workgroup)",
                    number, fmt::join(parameters, ", ")));
    ir::for_each_statement(launch_.body, [this](const ir::Statement& statement) {
      polls_ |= variant_.is_interruptible && is_open_ended(statement);
    });
    if (polls_) line("int64_t laps = 0;");
    declare_uniforms();
    if (launch_.counters.empty()) {
      clear_results();
      print_iteration();
      write_results();
    } else if (program_.thread != nullptr) {
      print_threads(number);
    } else {
      print_span();
    }
    close();
    open(fmt::format(
        "\nEXPORT void launch_{}(void* const* buffers, uint block, int64_t group, void* scratch)",
        number));
    line("run_{0}({1}, block, group, CAST(struct workgroup_{0}*, scratch));", number,
         fmt::join(arguments, ", "));
    close();
    return out_;
  }

 private:
  std::optional<std::string> special(const ir::Node& node) override {
    using enum ir::Op;
    if (!ir::is_real(node.type) || (node.op < abs && node.op != remainder && node.op != divide))
      return std::nullopt;
    Texts operands;
    for (const ir::Expr& operand : node.operands) operands.push_back(text(operand));
    if (node.op == divide) return fmt::format("({} / {})", operands[0], operands[1]);
    std::string_view function = name_of(node.op);
    if (node.op == abs || node.op == remainder) function = node.op == abs ? "fabs" : "fmod";
    return fmt::format("__builtin_{}{}({})", function, node.type == ir::Type::real32 ? "f" : "",
                       fmt::join(operands, ", "));
  }

  std::string real_literal(double value, ir::Type type) override {
    const std::string_view suffix = type == ir::Type::real32 ? "f" : "";
    if (std::isnan(value)) return fmt::format("__builtin_nan{}(\"\")", suffix);
    if (std::isinf(value))
      return fmt::format("({}__builtin_inf{}())", value < 0 ? "-" : "", suffix);
    return fmt::format("({:.{}e}{})", value, suffix.empty() ? 16 : 8, suffix);
  }

  std::string loaded(const ir::Array& array, const std::string& place) override {
    const std::string element = fmt::format("{}[{}]", name(array), place);
    return element_of(array) == spelling_of(array.type)
               ? element
               : fmt::format("CAST({}, {})", spelling_of(array.type), element);
  }

  std::string stored(const ir::Array& array, const std::string& place,
                     const std::string& value) override {
    return fmt::format("{}[{}] = {}", name(array), place, value);
  }

  std::string added(const ir::Array& array, const std::string& place,
                    const std::string& value) override {
    if (!array.is_buffer()) return fmt::format("{}[{}] += {}", name(array), place, value);
    if (const auto word = launch_.carries_word(array))
      return fmt::format("carrying_add_f32({}, frame + WORD({}u) + WORD(block + {}u), {}, {})",
                         name(array), ir::frame::kCarries, *word, place, value);
    return fmt::format("atomic_add_{}(&{}[{}], {})", suffix_of(array.type), name(array), place,
                       value);
  }

  // Threads take turns, each running up to its next barrier.
  void print_barrier() override {
    line("own->resume = {0}; is_waiting = true; goto next_thread; resume_{0}:;", ++barriers_);
  }

  // In 64 bits, where nothing wraps, so that the C compiler sees a loop walk along memory. An
  // offset that may wrap in 32 keeps its guard.
  std::string offset_text(const ir::Expr& offset) override {
    if (offset->op == ir::Op::checked && !variant_.tests(offset->check))
      return offset_text(offset->operands[0]);
    if (offset->op < ir::Op::add || offset->op > ir::Op::multiply)
      return fmt::format("CAST(int64_t, {})", text(offset));
    return operation(offset->op, ir::Type::int64,
                     {offset_text(offset->operands[0]), offset_text(offset->operands[1])});
  }

  // A loop that does not poll counts all its laps at once, for one around it that does.
  std::string prefix_of(const ir::Statement& loop) override {
    if (!polls_ || is_brief(loop) || is_open_ended(loop)) return "";
    const ir::Node& test = *loop.operands[0];
    const ir::Expr left = test.op == ir::Op::not_ ? test.operands[0]->operands[0]
                                                  : test.operands[1] - test.operands[0];
    return fmt::format("laps += maximum_i64({}, 0); ", text(left));
  }

  void begin_lap(const ir::Statement& loop) override {
    if (polls_ && is_open_ended(loop))
      line("if (__builtin_expect(++laps > {}, 0)) {{ if (is_interrupted()) return; laps = 0; }}",
           kLapsPerPoll);
  }

  void declare_cleared(const ir::Array& /*array*/, const std::string& declaration) override {
    line("{} = {{0}};", declaration);
  }

  std::string_view owner() override { return launch_.has_barriers ? "own->" : ""; }

  [[nodiscard]] std::string_view element_of(const ir::Array& array) const {
    if (const auto packed = variant_.packed.find(&array); packed != variant_.packed.end()) {
      static const std::map<DType, std::string_view> spellings{
          {DType::float16, "_Float16"}, {DType::uint8, "uint8_t"}, {DType::uint16, "uint16_t"}};
      return spellings.at(packed->second);
    }
    return array.type == ir::Type::logical && array.is_buffer() ? "uint8_t"
                                                                : spelling_of(array.type);
  }

  void declare_workgroup(std::size_t number) {
    for (const ir::Array* const array : launch_.arrays) {
      if (array->storage == ir::Array::Storage::shared)
        line("{} {}[{}];", spelling_of(array->type), name(*array), array->size());
    }
    if (owners_.nearby_words > 0) line("uint owners[{}];", owners_.nearby_words);
    if (!launch_.has_barriers) return;
    open(fmt::format("struct thread_{}", number));
    line("int resume;");
    declare_privates(false);
    close(fmt::format("}} threads[{}];", workgroup_size()));
  }

  void declare_uniforms() {
    for (const ir::Array* const array : launch_.arrays) {
      const std::string_view type = spelling_of(array->type);
      if (array->storage == ir::Array::Storage::table)
        line("static const {} {}[] = {{{}}};", type, name(*array), table_values(*array));
      if (array->storage == ir::Array::Storage::shared)
        line("{0}* {1} = workgroup->{1};", type, name(*array));
    }
    for (const auto* const fields : {&launch_.inputs, &launch_.residents}) {
      for (const auto& [variable, word] : *fields)
        line("{} {};", spelling_of(variable->type), name(*variable));
    }
    for (const ir::Reduction& reduction : launch_.reductions)
      line("{} {};", spelling_of(reduction.result->type), name(*reduction.accumulator));
    read_fields();
    begin_accumulators();
    declare_totals();
  }

  // A fault ends a workgroup early, and the frame still holds an earlier call's results.
  void clear_results() {
    if (!has_guards(launch_.body, variant_)) return;
    write_partials();
    if (!launch_.reductions.empty()) return;
    for (const auto& [variable, word] : launch_.results)
      line("encode_{}(FRAME {}u, 0);", suffix_of(variable->type), word);
  }

  void write_partials() {
    for (std::size_t index = 0; const ir::Reduction& reduction : launch_.reductions)
      line("encode_{}(FRAME {}, {});", suffix_of(reduction.result->type),
           partial_word(index++, "group"), name(*reduction.accumulator));
  }

  void print_iteration() {
    line("int leaving = 0;");
    declare_privates(true);
    print(launch_.body);
  }

  // Only this lets the compiler reorder a sum. Empty if the loop cannot take it.
  std::string simd_reductions() {
    static const std::map<ir::Op, std::string_view> operators{{ir::Op::add, "+"},
                                                              {ir::Op::multiply, "*"},
                                                              {ir::Op::minimum, "min"},
                                                              {ir::Op::maximum, "max"}};
    if (!launch_.atomic.empty() || !launch_.arrays.empty() || polls_ ||
        has_guards(launch_.body, variant_))
      return "";
    std::string clauses;
    for (const auto& [op, accumulator, result] : launch_.reductions) {
      if (!operators.contains(op)) return "";
      clauses += fmt::format(" reduction({}:{})", operators.at(op), name(*accumulator));
    }
    return clauses;
  }

  void print_row(const ir::Variable& counter) {
    const std::string clauses = simd_reductions();
    const int terms = clauses.empty() ? 64 : 256;  // Lanes share a block.
    if (has_real_sums()) {
      open("for (int row_end = stop; first < row_end; first = stop)");
      line("stop = first + minimum_i32(row_end - first, {} - terms);", terms);
    }
    if (!clauses.empty()) line("#pragma omp simd{}", clauses);
    open(fmt::format("for (int {0} = first; {0} < stop; ++{0})", name(counter)));
    print_iteration();
    close();
    if (!has_real_sums()) return;
    line("terms = (terms + (stop - first)) % {};", terms);
    open("if (terms == 0)");
    end_block();
    close();
    close();
  }

  void print_span() {
    if (!launch_.reductions.empty()) {
      open(fmt::format("if (WORD(block + {}u) != 0)", ir::frame::kFinishes));
      open(fmt::format("for (uint part = 0; part < WORD(block + {}u); ++part)",
                       ir::frame::kFinishes));
      add_partials("part");
      close();
      end_sums();
      write_results();
      line("return;");
      close();
    }
    clear_results();
    const std::size_t fastest = counter_order().front();
    line("int64_t span = WORD(block + {}u);", ir::frame::kSpan);
    line("int64_t end = minimum_i64(WORD(block + {}u), (group + 1) * span);",
         ir::frame::kIterations);
    if (has_real_sums()) line("int terms = 0;");
    open("for (int64_t at = group * span; at < end;)");
    line("uint row = at / {0}; int first = at % {0};", count(fastest));
    line("int stop = minimum_i64({}, first + end - at);", count(fastest));
    line("at += stop - first;");
    declare_counters("row", 1);
    print_row(*launch_.counters[fastest]);
    close();
    end_sums();
    write_partials();
  }

  // Scratch memory holds what the last workgroup left.
  void clear_arrays(ir::Array::Storage storage, std::string_view holder) {
    for (const ir::Array* const array : launch_.arrays) {
      if (array->storage == storage && variant_.cleared.contains(array))
        line("__builtin_memset({0}{1}, 0, sizeof {0}{1});", holder, bare_name(*array));
    }
  }

  void print_threads(std::size_t number) {
    declare_counters("group");
    clear_arrays(ir::Array::Storage::shared, "workgroup->");
    line("uint phase = 1u;");
    if (owners_.nearby_words > 0)
      line("__builtin_memset(workgroup->owners, 0, sizeof workgroup->owners);");
    const std::string each_thread = fmt::format("for (int {0} = 0; {0} < {1}; ++{0})",
                                                name(*program_.thread), workgroup_size());
    if (!launch_.has_barriers) {
      open(each_thread);
      print_iteration();
      close();
      return;
    }
    int barriers = 0;
    ir::for_each_statement(launch_.body, [&](const ir::Statement& statement) {
      barriers += statement.kind == ir::Statement::Kind::barrier ? 1 : 0;
    });
    open(each_thread);
    line("struct thread_{}* own = &workgroup->threads[{}];", number, name(*program_.thread));
    line("own->resume = 0;");
    for (const ir::Variable* const variable : launch_.privates) {
      if (program_.unassigned.contains(variable)) line("{} = 0;", name(*variable));
    }
    clear_arrays(ir::Array::Storage::own, "own->");
    close();
    open("for (bool is_waiting = true; is_waiting;)");
    line("is_waiting = false;");
    open(each_thread);
    line("struct thread_{}* restrict own = &workgroup->threads[{}];", number,
         name(*program_.thread));
    line("int leaving = 0;");
    line("if (own->resume < 0) continue;");
    for (int barrier = 1; barrier <= barriers; ++barrier)
      line("if (own->resume == {0}) goto resume_{0};", barrier);
    print(launch_.body);
    while (barriers_ < barriers) line("resume_{}:;", ++barriers_);  // Those after an exit.
    line("own->resume = -1;");
    line("next_thread:;");
    close();
    print_next_phase();
    close();
  }

  int barriers_ = 0;
  bool polls_ = false;
};

}  // namespace

std::string emit_c(const ir::Program& program, const Variant& variant) {
  std::string code;
  if (variant.is_checked || !variant.guards.empty()) code = shaders::c_checks.text;
  if (variant.is_interruptible) code += "\nEXPORT bool (*is_interrupted)(void);\n";
  for (std::size_t number = 0; const ir::Launch& launch : program.launches)
    code += CPrinter(program, launch, variant).print_launch(number++);
  const std::string library = fmt::format("{}\n{}{}", shaders::c_library.text,
                                          shaders::common_library.text, shaders::c_carries.text);
  return link_library(library, code) + code;
}

}  // namespace sporkle::compiler
