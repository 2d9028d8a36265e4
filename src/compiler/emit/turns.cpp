// Runs a cooperative kernel in a workgroup that has fewer threads than it states.
//
// The code between two barriers is printed once for each turn. The branches and loops around a
// barrier are printed once for all, so each turn has a word, `skips`, that says what it is leaving:
// zero if it is active, else the label of a loop or a block, or a negative mark.
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/emit/printer.hpp"
#include "core/math.hpp"

namespace sporkle::compiler {
namespace {

std::string prefix_of_turn(int turn) {
  return fmt::format("turn{}_", turn);
}

}  // namespace

int Printer::turns() const {
  return ceil_div(workgroup_size(), variant_.threads);
}

std::string Printer::any_is_active() const {
  Texts tests;
  for (int turn = 0; turn < turns(); ++turn) tests.push_back(prefix_of_turn(turn) + "skips == 0");
  return fmt::format("{}", fmt::join(tests, " || "));
}

void Printer::move_turns(int from, int to) {
  for (int turn = 0; turn < turns(); ++turn)
    line("if ({0}skips == {1}) {0}skips = {2};", prefix_of_turn(turn), from, to);
}

void Printer::for_each_turn(const std::function<void()>& print_turn) {
  for (int turn = 0; turn < turns(); ++turn) {
    turn_ = prefix_of_turn(turn);
    open(fmt::format("if ({}skips == 0)", turn_));
    line("int {} = {}thread;", name(*program_.thread), turn_);
    print_turn();
    close();
  }
  turn_.clear();
}

void Printer::print_in_turns() {
  for (int turn = 0; turn < turns(); ++turn) {
    turn_ = prefix_of_turn(turn);
    line("int {}thread = int(gl_LocalInvocationIndex) + {};", turn_, turn * variant_.threads);
    line("int {0}skips = {0}thread < {1} ? 0 : {2};", turn_, workgroup_size(), last_mark_);
    declare_privates(true);
  }
  turn_.clear();
  print_in_turns(launch_.body);
}

void Printer::print_in_turns(std::span<const ir::Statement> block) {
  while (!block.empty()) {
    const auto plain = block.first(
        static_cast<std::size_t>(std::ranges::find_if(block, ir::holds_barrier) - block.begin()));
    if (!plain.empty()) {
      for_each_turn([&] {
        line("leaving = 0;");
        open("do");
        breakables_.push_back({0});
        print(plain);
        breakables_.pop_back();
        close("} while (false);");
        line("{}skips = leaving;", turn_);
      });
    } else if (block.front().kind == ir::Statement::Kind::barrier) {
      open(fmt::format("if ({})", any_is_active()));
      print_barrier();
      close();
    } else if (block.front().kind == ir::Statement::Kind::branch) {
      print_branch_in_turns(block.front());
    } else {
      print_breakable_in_turns(block.front());
    }
    block = block.subspan(std::max<std::size_t>(plain.size(), 1));
  }
}

void Printer::print_branch_in_turns(const ir::Statement& branch) {
  const int failed = --last_mark_;
  const int passed = --last_mark_;
  for_each_turn([&] { line("if (!{}) {}skips = {};", text(branch.operands[0]), turn_, failed); });
  print_in_turns(branch.body);
  move_turns(0, passed);
  move_turns(failed, 0);
  print_in_turns(branch.otherwise);
  move_turns(passed, 0);
}

void Printer::print_breakable_in_turns(const ir::Statement& statement) {
  const bool is_loop = statement.kind == ir::Statement::Kind::loop;
  const int ended = --last_mark_;
  if (is_loop) {
    open("while (true)");
    for_each_turn(
        [&] { line("if (!{}) {}skips = {};", text(statement.operands[0]), turn_, ended); });
    line("if (!({})) break;", any_is_active());
  }
  breakables_.push_back({statement.label});
  print_in_turns(statement.body);
  breakables_.pop_back();
  if (is_loop) {
    close();
    move_turns(ended, 0);
  }
  move_turns(statement.label, 0);
}

}  // namespace sporkle::compiler
