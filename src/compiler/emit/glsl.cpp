// Neighbouring threads take neighbouring iterations of a workgroup's span.
#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/emit/printer.hpp"
#include "device/source.hpp"
#include "shaders/common_library.hpp"
#include "shaders/glsl_checks.hpp"
#include "shaders/glsl_library.hpp"
#include "shaders/glsl_macros.hpp"
#include "shaders/glsl_math.hpp"

namespace sporkle::compiler {
namespace {

constexpr int kBatch = 4;
constexpr std::int64_t kMostClearedInLine = 64;

// Iterations are independent, so a thread may load for several before it stores for any. A driver
// cannot know that, and memory is only kept busy by that many loads at once.
const ir::Statement* deferred_store(const ir::Launch& launch) {
  if (launch.has_loops || launch.counters.empty() || launch.body.empty()) return nullptr;
  const ir::Statement& last = launch.body.back();
  const ir::Array* const array =
      last.kind == ir::Statement::Kind::assign ? last.operands[0]->array : nullptr;
  return array != nullptr && array->is_buffer() ? &last : nullptr;
}

// Zero unless it is worth unrolling. A thread's array stays in registers only if its loops are.
std::int64_t short_trips(const ir::Statement& loop) {
  constexpr std::int64_t kMostTrips = 16;
  const std::int64_t trips =
      loop.trips && loop.trips->is_constant() ? loop.trips->value.integer : 0;
  return trips <= kMostTrips ? trips : 0;
}

std::int64_t unrolled_size(const ir::Block& block) {
  std::int64_t size = 0;
  for (const ir::Statement& statement : block) {
    const std::int64_t inner = unrolled_size(statement.body) + unrolled_size(statement.otherwise);
    size += 1 + std::min<std::int64_t>(inner * std::max<std::int64_t>(short_trips(statement), 1),
                                       INT32_MAX);
  }
  return size;
}

std::string arithmetic_of(const Variant& variant) {
  return fmt::format("const bool DIVIDES_EXACTLY = {};\nconst bool IS_ROUGH = {};\n",
                     variant.is_software, variant.is_rough);
}

std::string words_of(std::uint64_t bits) {
  return fmt::format("uvec2({:#x}u, {:#x}u)", bits & UINT32_MAX, bits >> 32);
}

class GlslPrinter : public Printer {
 public:
  using Printer::Printer;

  /// What comes before the library, and what after.
  std::pair<std::string, std::string> print_launch() {
    declare_buffers();
    const std::string head = std::exchange(out_, "\n");
    if (has_guards(launch_.body, variant_)) out_ += shaders::glsl_checks.text;
    declare_globals();
    print_iteration();
    open("\nvoid main()");
    line("uint block = launch_argument;");
    line("uint thread = gl_LocalInvocationIndex;");
    line("unknown_zero = int(WORD({}u)) - 4;", ir::frame::kFour);
    read_fields();
    for (const auto& [variable, word] : launch_.inputs) {
      if (const auto fixed = variant_.fixed.find(variable); fixed != variant_.fixed.end())
        line("{} = {};", name(*variable), literal({fixed->second}, variable->type));
    }
    begin_accumulators();
    if (launch_.counters.empty()) {
      line("iteration(0u);");
      write_results();
    } else if (program_.thread != nullptr) {
      clear_shared_arrays();
      line("iteration(group_index());");
    } else {
      print_span();
    }
    if (has_guards(launch_.body, variant_)) line("report_fault();");
    if (watches_loops(launch_, variant_)) line("watch_loops_i32();");
    close();
    return {head, out_};
  }

 private:
  // Fortran may fuse a product into a sum, but must otherwise keep the order that is written. The
  // library's functions are `precise`.
  std::optional<std::string> special(const ir::Node& node) override {
    using enum ir::Op;
    const ir::Expr& a = node.operands.front();
    const ir::Expr& b = node.operands.back();
    const std::string_view suffix = suffix_of(a->type);
    if (node.op == convert && (a->type != ir::Type::int32 || node.type != ir::Type::real32))
      return fmt::format("{}(hidden_{}({}))", spelling_of(node.type), suffix, text(a));
    if (!ir::is_real(a->type)) return std::nullopt;
    if (node.op == equal && ir::same(a, b)) return fmt::format("(!is_nan_{}({}))", suffix, text(a));
    if (node.op != add && node.op != subtract && node.op != multiply) return std::nullopt;
    const std::string_view sign = node.op == subtract ? "-" : "";
    if (node.op != multiply && b->op == multiply)
      return fmt::format("fused_{}({}{}, {}, {})", suffix, sign, text(b->operands[0]),
                         text(b->operands[1]), text(a));
    if (node.op != multiply && a->op == multiply)
      return fmt::format("fused_{}({}, {}, {}{})", suffix, text(a->operands[0]),
                         text(a->operands[1]), sign, text(b));
    return fmt::format("{}_{}({}, {})", name_of(node.op), suffix, text(a), text(b));
  }

  std::string real_literal(double value, ir::Type type) override {
    if (type == ir::Type::real64)
      return fmt::format("packDouble2x32({}) /* {} */",
                         words_of(std::bit_cast<std::uint64_t>(value)), value);
    if (!std::isfinite(value))
      return fmt::format("uintBitsToFloat({:#x}u)",
                         std::bit_cast<std::uint32_t>(static_cast<float>(value)));
    return fmt::format("({:.8e})", value);
  }

  /// The macro that makes an array's access functions, if its elements are not stored as they are.
  [[nodiscard]] std::string_view packing_of(const ir::Array& array) const {
    static const std::map<DType, std::string_view> macros{{DType::float16, "HALVES"},
                                                          {DType::bfloat16, "BFLOATS"},
                                                          {DType::uint8, "BYTES"},
                                                          {DType::uint16, "SHORTS"}};
    if (variant_.packed.contains(&array)) return macros.at(variant_.packed.at(&array));
    if (array.type == ir::Type::logical && array.is_buffer()) return "LOGICALS";
    return array.type == ir::Type::real32 && launch_.atomic.contains(&array) ? "ATOMIC_REALS" : "";
  }

  std::string elements(const ir::Array& array) {
    return name(array) + (array.is_buffer() ? ".at" : "");
  }

  // NVIDIA's OpenGL keeps only 32 bits of each element of a thread's array that it cannot hold in
  // registers.
  static bool is_in_words(const ir::Array& array) {
    return bits_of(array.type) == 64 &&
           (array.storage == ir::Array::Storage::own || array.storage == ir::Array::Storage::table);
  }

  std::string_view element_type(const ir::Array& array) override {
    if (is_in_words(array)) return "uvec2";
    return packing_of(array).empty() ? spelling_of(array.type) : "uint";
  }

  std::string table_element(const ir::Array& table, ir::Number value) override {
    if (!is_in_words(table)) return literal(value, table.type);
    return words_of(table.type == ir::Type::real64 ? std::bit_cast<std::uint64_t>(value.real)
                                                   : static_cast<std::uint64_t>(value.integer));
  }

  static std::string as_element(const ir::Array& array, const std::string& value) {
    if (!is_in_words(array)) return value;
    return array.type == ir::Type::real64
               ? fmt::format("unpackDouble2x32({})", value)
               : fmt::format("unpackUint2x32(uint64_t(hidden_i64({})))", value);
  }

  std::string loaded(const ir::Array& array, const std::string& place) override {
    if (is_in_words(array)) {
      return array.type == ir::Type::real64
                 ? fmt::format("packDouble2x32({}[{}])", name(array), place)
                 : fmt::format("int64_t(packUint2x32({}[{}]))", name(array), place);
    }
    return packing_of(array).empty() ? fmt::format("{}[{}]", elements(array), place)
                                     : fmt::format("load_{}({})", name(array), place);
  }

  std::string stored(const ir::Array& array, const std::string& place,
                     const std::string& value) override {
    if (packing_of(array).empty())
      return fmt::format("{}[{}] = {}", elements(array), place, as_element(array, value));
    return fmt::format("store_{}({}, {})", name(array), place, value);
  }

  std::string added(const ir::Array& array, const std::string& place,
                    const std::string& value) override {
    if (array.type == ir::Type::int32)
      return fmt::format("atomicAdd({}[{}], {})", elements(array), place, value);
    return fmt::format("add_to_{}({}, {})", name(array), place, value);
  }

  void print_barrier() override {
    const bool shares_buffers = std::ranges::any_of(
        launch_.buffers, [this](const ir::Array* array) { return is_exchanged(array); });
    line("{}barrier();", shares_buffers ? "groupMemoryBarrier(); " : "");
    print_next_phase();
  }

  std::string prefix_of(const ir::Statement& loop) override {
    constexpr std::int64_t kMostStatements = 4096;
    const std::int64_t trips = short_trips(loop);
    return trips > 0 && trips * unrolled_size(loop.body) <= kMostStatements ? "UNROLL " : "";
  }

  void declare_cleared(const ir::Array& array, const std::string& declaration) override {
    line("{};", declaration);
    const std::string zero = literal({}, array.type);
    if (array.size() > kMostClearedInLine) {
      line("for (int each = 0; each < {}; ++each) {};", array.size(), stored(array, "each", zero));
      return;
    }
    for (std::int64_t each = 0; each < array.size(); ++each)
      line("{};", stored(array, std::to_string(each), zero));
  }

  void clear_shared_arrays() {
    bool has_any = owners_.nearby_words > 0;
    if (has_any)
      line("for (uint each = thread; each < {}u; each += THREADS) owners[each] = 0u;",
           owners_.nearby_words);
    for (const ir::Array* const array : launch_.arrays) {
      if (array->storage != ir::Array::Storage::shared || !variant_.cleared.contains(array))
        continue;
      line("for (int each = int(thread); each < {}; each += int(THREADS)) {};", array->size(),
           stored(*array, "each", literal({}, array->type)));
      has_any = true;
    }
    if (has_any) line("barrier();");
  }

  [[nodiscard]] bool is_exchanged(const ir::Array* array) const {
    return launch_.has_barriers && launch_.read.contains(array) && launch_.written.contains(array);
  }

  [[nodiscard]] int threads() const { return launch_.counters.empty() ? 1 : variant_.threads; }

  void declare_buffers() {
    line("// Line {}.\nlayout(local_size_x = {}) in;\nconst uint THREADS = {}u;", launch_.at.line,
         threads(), threads());
    line("{}int unknown_zero;", arithmetic_of(variant_));
    const bool writes_frame = !launch_.results.empty() || !launch_.carried.empty() ||
                              has_guards(launch_.body, variant_) ||
                              watches_loops(launch_, variant_);
    line("{}(0, uint, frame);", writes_frame ? "UPDATES" : "READS");
    for (int binding = 1; const ir::Array* const array : launch_.buffers) {
      std::string_view type = element_type(*array);
      if (variant_.packed.contains(array) && size_of(variant_.packed.at(array)) == 2)
        type = "Halves";
      std::string_view access = launch_.written.contains(array) ? "UPDATES" : "READS";
      if (is_exchanged(array)) access = "EXCHANGES";
      line("{}({}, {}, {});", access, binding++, type, name(*array));
    }
  }

  void declare_access(const ir::Array& array) {
    const std::string_view packing = packing_of(array);
    if (packing.empty()) return;
    line("LOADS_{}(load_{}, {})", packing, name(array), elements(array));
    if (!launch_.written.contains(&array)) return;
    line("STORES_{}(store_{}, {})", packing, name(array), elements(array));
    if (const auto word = launch_.carries_word(array)) {
      line(
          "CARRIES_REALS(add_to_{}, {}, WORD({}u) + WORD(launch_argument + {}u), "
          "rounding_error_f32(before, x))",
          name(array), elements(array), ir::frame::kCarries, *word);
    } else if (launch_.atomic.contains(&array)) {
      line("ADDS_TO_REALS(add_to_{}, {})", name(array), elements(array));
    }
  }

  void declare_globals() {
    if (!owners_.in_frame.empty()) line("CLAIMS(CLAIM, frame.at)");
    if (owners_.nearby_words > 0)
      line("shared uint owners[{}];\nCLAIMS(CLAIM_NEARBY, owners)", owners_.nearby_words);
    for (const ir::Array* const array : launch_.arrays) {
      const std::string_view type = element_type(*array);
      const std::int64_t size = std::max<std::int64_t>(array->size(), 1);
      if (array->storage == ir::Array::Storage::table)
        line("const {} {}[{}] = {{{}}};", type, name(*array), size, table_values(*array));
      if (array->storage == ir::Array::Storage::shared)
        line("shared {} {}[{}];", type, name(*array), size);
      declare_access(*array);
    }
    for (const ir::Array* const array : launch_.buffers) declare_access(*array);
    for (const auto* const fields : {&launch_.inputs, &launch_.residents}) {
      for (const auto& [variable, word] : *fields)
        line("{} {};", spelling_of(variable->type), name(*variable));
    }
    for (const ir::Reduction& reduction : launch_.reductions)
      line("{0} {1};\nshared {0} each_{1}[THREADS];", spelling_of(reduction.result->type),
           name(*reduction.accumulator));
  }

  [[nodiscard]] const ir::Statement* deferred() const {
    const ir::Statement* const store =
        program_.thread == nullptr ? deferred_store(launch_) : nullptr;
    return store != nullptr && !variant_.tests(store->check) && !is_guarded(*store->operands[0])
               ? store
               : nullptr;
  }

  void print_iteration() {
    const ir::Statement* const store = deferred();
    open(fmt::format("\nvoid iteration(uint at{})",
                     store != nullptr ? fmt::format(", OUT(int) place, OUT({}) value",
                                                    spelling_of(store->operands[0]->type))
                                      : ""));
    declare_counters("at");
    line("int leaving = 0;");
    if (program_.thread != nullptr && threads() < workgroup_size()) {
      print_in_turns();
      close();
      return;
    }
    if (program_.thread != nullptr)
      line("int {} = int(gl_LocalInvocationIndex);", name(*program_.thread));
    declare_privates(true);
    print(std::span(launch_.body).first(launch_.body.size() - (store != nullptr ? 1 : 0)));
    if (store != nullptr)
      line("place = {};\n  value = {};", place(*store->operands[0]), text(store->operands[1]));
    close();
  }

  // Only a reduction's span is more than one batch. A needless loop would make SwiftShader's time
  // to compile double with each branch inside it.
  void print_batches(int batch) {
    const bool repeats = !launch_.reductions.empty() || batch < batch_of(launch_);
    open(fmt::format("{} (at + {}u * THREADS < end)", repeats ? "KEEP_ROLLED while" : "if",
                     batch - 1));
    const ir::Statement* const store = deferred();
    if (store != nullptr)
      line("int places[{0}];\n    {1} values[{0}];", batch, spelling_of(store->operands[0]->type));
    for (int lane = 0; lane < batch; ++lane)
      line("iteration(at + {}u * THREADS{});", lane,
           store != nullptr ? fmt::format(", places[{0}], values[{0}]", lane) : "");
    for (int lane = 0; store != nullptr && lane < batch; ++lane)
      line("{};", stored(*store->operands[0]->array, fmt::format("places[{}]", lane),
                         fmt::format("values[{}]", lane)));
    end_block();
    line("at += {}u * THREADS;", batch);
    close();
  }

  void print_span() {
    line("uint span = WORD(block + {}u);", ir::frame::kSpan);
    line("uint at = group_index() * span + thread;");
    line("uint end = min(WORD(block + {}u), (group_index() + 1u) * span);", ir::frame::kIterations);
    declare_totals();
    if (batch_of(launch_) > 1) print_batches(kBatch);
    print_batches(1);
    if (!launch_.reductions.empty()) print_reduction();
  }

  // In a fixed order, so that a sum has the same bits each time.
  void print_reduction() {
    line("uint parts = WORD(block + {}u);", ir::frame::kFinishes);
    open("for (uint part = thread; part < parts; part += THREADS)");
    add_partials("part");
    close();
    end_sums();
    open(fmt::format("for (uint reach = {}u; reach > 0u; reach /= 2u)",
                     std::bit_ceil(static_cast<unsigned>(threads())) / 2));
    for (const ir::Reduction& reduction : launch_.reductions)
      line("if (thread >= reach && thread < 2u * reach) each_{0}[thread] = {0};",
           name(*reduction.accumulator));
    line("barrier();");
    for (const auto& [op, accumulator, result] : launch_.reductions) {
      const std::string own = name(*accumulator);
      line("if (thread < reach && thread + reach < THREADS) {} = {};", own,
           operation(op, result->type, {own, fmt::format("each_{}[thread + reach]", own)}));
    }
    close();
    open("if (thread == 0u && parts != 0u)");
    write_results();
    close();
    open("if (thread == 0u && parts == 0u)");
    for (std::size_t index = 0; const ir::Reduction& reduction : launch_.reductions)
      line("encode_{}(FRAME {}, {});", suffix_of(reduction.result->type),
           partial_word(index++, "group_index()"), name(*reduction.accumulator));
    close();
  }
};

/// Prints an iteration as a function, in which each array is one variable.
class GlslFunctionPrinter final : public GlslPrinter {
 public:
  using GlslPrinter::GlslPrinter;

  std::string print_function(std::string_view function) {
    const ir::Array& given = *program_.arguments.front().array;
    std::vector<std::string> parameters;
    while (std::ssize(parameters) < given.size())
      parameters.push_back(fmt::format("given{}", parameters.size()));
    const std::string result = name(*program_.arguments.back().array);
    open(fmt::format("\nfloat {}(float {})", function, fmt::join(parameters, ", float ")));
    line("float {}[] = float[]({});", name(given), fmt::format("{}", fmt::join(parameters, ", ")));
    line("int leaving = 0;\n  float {};", result);
    declare_privates(true);
    print(launch_.body);
    line("return {};", result);
    close();
    return out_;
  }

 private:
  std::string loaded(const ir::Array& array, const std::string& place) override {
    return fmt::format("{}[{}]", name(array), place);
  }
  std::string stored(const ir::Array& array, const std::string& /*place*/,
                     const std::string& value) override {
    return fmt::format("{} = {}", name(array), value);
  }
};

std::string glsl_library_for(std::string_view code) {
  return link_library(fmt::format("{}\n{}\n{}", shaders::glsl_library.text,
                                  shaders::common_library.text, shaders::glsl_math.text),
                      code);
}

}  // namespace

int batch_of(const ir::Launch& launch) {
  constexpr double kLight = 200;
  const bool is_light = !launch.has_loops && launch.operations->is_constant() &&
                        launch.operations->value.real < kLight;
  return is_light && (deferred_store(launch) != nullptr || !launch.reductions.empty()) ? kBatch : 1;
}

bool watches_loops(const ir::Launch& launch, const Variant& variant) {
  const auto is_long_to_clear = [&](const ir::Array* array) {
    return array->size() > kMostClearedInLine && variant.cleared.contains(array);
  };
  return variant.is_software &&
         (launch.has_loops || !launch.reductions.empty() || !launch.atomic.empty() ||
          std::ranges::any_of(launch.arrays, is_long_to_clear));
}

Needs needs_of(const ir::Launch& launch, int threads) {
  Needs needs;
  const auto note = [&](const ir::Expr& node) {
    const Location at = node->at.line != 0 ? node->at : launch.at;
    if (node->type == ir::Type::int64 && !needs.int64) needs.int64 = at;
    if (node->type == ir::Type::real64 && !needs.real64) needs.real64 = at;
    if (node->type == ir::Type::real64 && node->op >= ir::Op::pow) {
      refuse(at, "a GPU cannot compute {} in 64 bits at full precision; use 32 bits, or the CPU",
             node->op == ir::Op::pow ? "a real power" : name_of(node->op));
    }
  };
  ir::for_each_node(launch.body, note);
  for (const ir::Expr& count : launch.counts) ir::for_each_node(count, note);
  for (const ir::Field& input : launch.inputs) note(ir::read(*input.variable));
  for (const ir::Reduction& reduction : launch.reductions) {
    note(ir::read(*reduction.result));
    needs.shared_bytes += threads * bits_of(reduction.result->type) / 8;
  }
  needs.shared_bytes += shared_bytes_of(launch);
  return needs;
}

std::string emit_glsl(const ir::Program& program, const ir::Launch& launch,
                      const Variant& variant) {
  const auto [head, code] = GlslPrinter(program, launch, variant).print_launch();
  return fmt::format("{}{}{}{}", shaders::glsl_macros.text, head, glsl_library_for(code), code);
}

// No workgroup's index has its top bit set, which a driver cannot know.
std::string emit_glsl_function(const ir::Program& program, std::string_view name,
                               const Variant& variant) {
  const std::string code =
      GlslFunctionPrinter(program, program.launches.at(0), variant).print_function(name);
  return fmt::format(
      "\n#define CAST(Type, x) Type(x)\n#define unknown_zero int(launch_words[0].x >> 31)\n"
      "{}{}{}",
      arithmetic_of(variant), glsl_library_for(code), code);
}

}  // namespace sporkle::compiler
