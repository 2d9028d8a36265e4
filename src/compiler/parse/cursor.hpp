#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "compiler/parse/lexer.hpp"
#include "compiler/parse/syntax.hpp"

namespace sporkle::compiler {

/// The parser's place among the tokens.
class Cursor {
 public:
  explicit Cursor(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const;
  [[nodiscard]] Location at() const { return peek().at; }
  const Token& take();

  /// These take a name, a symbol, or several words such as "end if", which may be written as one.
  [[nodiscard]] bool sees(std::string_view words, std::size_t ahead = 0) const;
  bool accept(std::string_view words);
  void expect(std::string_view words);

  [[nodiscard]] bool sees_name() const { return peek().kind == Token::Kind::name; }
  syntax::Name expect_name();
  [[nodiscard]] bool sees_end() const { return peek().kind == Token::Kind::end_of_statement; }
  void expect_end();
  void skip_statement();

  /// Whether the statement that begins here is an assignment, whatever keyword it resembles.
  [[nodiscard]] bool sees_assignment() const;
  /// Likewise, whether it begins with a construct's name.
  [[nodiscard]] bool sees_label() const { return sees_name() && sees(":", 1); }
  /// Like `sees` and `accept`, but only if neither of those holds.
  [[nodiscard]] bool sees_keyword(std::string_view words) const;
  bool accept_keyword(std::string_view words) { return sees_keyword(words) && accept(words); }

  /// The distance to what follows the parentheses that open `ahead`.
  [[nodiscard]] std::size_t past_parentheses(std::size_t ahead) const;

  [[noreturn]] void expected(std::string_view what) const;
  [[nodiscard]] Nesting nest() { return {depth_, at()}; }

 private:
  [[nodiscard]] std::size_t length_of(std::string_view words, std::size_t ahead) const;

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace sporkle::compiler
