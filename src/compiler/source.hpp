// A kernel file, places in it, and the errors that point at them.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "core/math.hpp"
#include "sporkle/error.hpp"

namespace sporkle::compiler {

/// These bound the compiler's time, memory and stack.
namespace limits {
constexpr std::size_t kSourceBytes = kMiB;
constexpr int kNesting = 200;         ///< Of parentheses, and of constructs and calls together.
constexpr int kChain = 1000;          ///< Operations that each take the result of the one before.
constexpr int kOperations = 300'000;  ///< In one kernel, with its calls expanded.
}  // namespace limits

/// From 1. Columns count bytes.
struct Location {
  int line = 0;
  int column = 0;
};

/// What the passes throw. Source::explaining turns it into an InputError.
class Diagnostic : public std::runtime_error {
 public:
  Diagnostic(Location where, const std::string& reason) : std::runtime_error(reason), at(where) {}

  Location at;
};

template <class... Args>
[[noreturn]] void refuse(Location at, fmt::format_string<Args...> format, Args&&... args) {
  throw Diagnostic(at, fmt::format(format, std::forward<Args>(args)...));
}

[[noreturn]] inline void unsupported(Location at, std::string_view feature) {
  refuse(at, "the kernel language does not have {}", feature);
}

/// Counts one level of nesting for as long as it exists.
class Nesting {
 public:
  Nesting(int& depth, Location at) : depth_(depth) {
    if (depth_ == limits::kNesting) refuse(at, "this is nested more than {} deep", depth_);
    ++depth_;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

class Source {
 public:
  /// Drops a byte-order mark, and makes every line end in a line feed.
  Source(std::string name, std::string_view text);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& text() const { return text_; }

  /// The file, line, column and reason; then the line, and a caret.
  [[nodiscard]] std::string explain(const Diagnostic& diagnostic) const;

  template <class Action>
  [[nodiscard]] auto explaining(const Action& action) const {
    try {
      return action();
    } catch (const Diagnostic& diagnostic) {
      throw InputError(explain(diagnostic));
    }
  }

 private:
  std::string name_;
  std::string text_;
};

}  // namespace sporkle::compiler
