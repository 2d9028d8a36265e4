// Prints a launch's expressions and statements in what C and GLSL have in common.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <iterator>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/emit/emit.hpp"
#include "compiler/emit/library.hpp"

namespace sporkle::compiler {

class Printer : Pinned {
 public:
  Printer(const ir::Program& program, const ir::Launch& launch, const Variant& variant)
      : program_(program),
        launch_(launch),
        variant_(variant),
        owners_(owners_of(launch, variant)) {}
  virtual ~Printer() = default;

 protected:
  using Texts = std::vector<std::string>;

  /// No Fortran name survives as it is, so none can be reserved.
  static std::string bare_name(const ir::Variable& variable);
  static std::string bare_name(const ir::Array& array);
  std::string name(const ir::Variable& variable);
  std::string name(const ir::Array& array);

  std::string literal(ir::Number value, ir::Type type);
  std::string text(const ir::Expr& expr);
  static std::string operation(ir::Op op, ir::Type type, const Texts& operands);
  /// Of a load's element, in its array.
  std::string place(const ir::Node& access);
  /// The same place, which is claimed first if the device tests the check.
  std::string claimed_place(const ir::Node& access, const ir::Check* check);
  /// What moves a workgroup's tokens past a barrier, if it has any.
  void print_next_phase();
  [[nodiscard]] int workgroup_size() const;
  [[nodiscard]] bool is_guarded(const ir::Node& access) const;
  std::string table_values(const ir::Array& table);

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    out_.append(indent_, ' ');
    fmt::format_to(std::back_inserter(out_), format, std::forward<Args>(args)...);
    out_ += '\n';
  }
  void open(std::string_view heading);
  void close(std::string_view ending = "}");

  void print(std::span<const ir::Statement> block);
  /// A cooperative launch's body, for a GPU whose workgroups are narrower than the kernel's. Each
  /// of its threads stands for several of the kernel's, which take turns between barriers.
  void print_in_turns();
  void declare_privates(bool with_values);
  /// These take the names `frame` and `block` to be in scope.
  void read_fields();
  void write_results();
  /// In the frame.
  static std::string partial_word(std::size_t reduction, std::string_view group);
  void add_partials(std::string_view group);
  void begin_accumulators();
  /// A sum of reals has a total besides. These declare those; move each block of terms there, but
  /// for what that rounds away; and in the end put all back into the accumulators.
  void declare_totals();
  void end_block();
  void end_sums();
  [[nodiscard]] bool has_real_sums() const;

  /// Counters from the one that varies fastest, which walks along memory where it can.
  [[nodiscard]] std::vector<std::size_t> counter_order() const;
  /// Declares all the counters from the `first` in that order, out of a position among them.
  void declare_counters(std::string position, std::size_t first = 0);
  std::string count(std::size_t counter);

  const ir::Program& program_;
  const ir::Launch& launch_;
  const Variant& variant_;
  Owners owners_;
  std::string out_;

 private:
  // What the two languages differ in.

  /// Empty if it is the usual operator, or the library's function of that name.
  virtual std::optional<std::string> special(const ir::Node& node) = 0;
  virtual std::string real_literal(double value, ir::Type type) = 0;
  virtual std::string loaded(const ir::Array& array, const std::string& place) = 0;
  virtual std::string stored(const ir::Array& array, const std::string& place,
                             const std::string& value) = 0;
  virtual std::string added(const ir::Array& array, const std::string& place,
                            const std::string& value) = 0;
  virtual void print_barrier() = 0;
  virtual std::string offset_text(const ir::Expr& offset) { return text(offset); }
  virtual std::string prefix_of(const ir::Statement& /*loop*/) { return ""; }
  virtual void begin_lap(const ir::Statement& /*loop*/) {}
  /// How an element of a table or of a thread's own array is declared, and how a table's is
  /// written.
  virtual std::string_view element_type(const ir::Array& array) { return spelling_of(array.type); }
  virtual std::string table_element(const ir::Array& table, ir::Number value) {
    return literal(value, table.type);
  }
  /// Declares a thread's array that begins as zeros.
  virtual void declare_cleared(const ir::Array& array, const std::string& declaration) = 0;
  /// What comes before a thread's own name.
  virtual std::string_view owner() { return turn_; }

  /// A loop or a block that is being printed.
  struct Breakable {
    int label;
    bool is_left_from_afar = false;
    bool is_passed = false;
  };

  void print(const ir::Statement& statement);
  void print_store(const ir::Statement& store);
  void print_branch(const ir::Statement& branch);
  void print_breakable(const ir::Statement& statement);
  void print_exit(int label);

  void print_in_turns(std::span<const ir::Statement> block);
  void print_branch_in_turns(const ir::Statement& branch);
  void print_breakable_in_turns(const ir::Statement& statement);
  /// Calls `print_turn` for each of the kernel's threads that this one stands for, under a test
  /// that it is active.
  void for_each_turn(const std::function<void()>& print_turn);
  void move_turns(int from, int to);
  [[nodiscard]] std::string any_is_active() const;
  [[nodiscard]] int turns() const;

  std::string turn_;  // What the names of the present turn's own variables begin with.
  int last_mark_ = -1;
  std::vector<Breakable> breakables_;
  std::size_t indent_ = 0;
};

}  // namespace sporkle::compiler
