#include "compiler/parse/cursor.hpp"

#include <algorithm>

namespace sporkle::compiler {

const Token& Cursor::peek(std::size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

const Token& Cursor::take() {
  const Token& token = peek();
  ++next_;
  return token;
}

std::size_t Cursor::length_of(std::string_view words, std::size_t ahead) const {
  for (std::size_t length = 1;; ++length) {
    const Token& token = peek(ahead + length - 1);
    if (token.kind != Token::Kind::name && token.kind != Token::Kind::symbol) return 0;
    for (const char letter : token.text) {
      if (words.starts_with(' ')) words.remove_prefix(1);
      if (!words.starts_with(letter)) return 0;
      words.remove_prefix(1);
    }
    if (words.empty()) return length;
    if (!words.starts_with(' ')) return 0;
  }
}

bool Cursor::sees(std::string_view words, std::size_t ahead) const {
  return length_of(words, ahead) > 0;
}

bool Cursor::accept(std::string_view words) {
  const std::size_t length = length_of(words, 0);
  next_ += length;
  return length > 0;
}

void Cursor::expect(std::string_view words) {
  if (!accept(words)) expected(fmt::format("'{}'", words));
}

syntax::Name Cursor::expect_name() {
  if (!sees_name()) expected("a name");
  const Token& token = take();
  return {token.text, token.at};
}

void Cursor::expect_end() {
  if (!sees_end()) expected("the end of the statement");
  take();
}

void Cursor::skip_statement() {
  while (peek().kind < Token::Kind::end_of_statement) take();
  expect_end();
}

std::size_t Cursor::past_parentheses(std::size_t ahead) const {
  for (int open = 0; peek(ahead).kind < Token::Kind::end_of_statement; ++ahead) {
    if (sees("(", ahead) || sees("(/", ahead)) ++open;
    if (open == 0) break;
    if ((sees(")", ahead) || sees("/)", ahead)) && --open == 0) return ahead + 1;
  }
  return ahead;
}

bool Cursor::sees_assignment() const {
  const std::size_t after = past_parentheses(1);
  return sees_name() && (sees("=", after) || sees("%", after) || sees("=>", after));
}

bool Cursor::sees_keyword(std::string_view words) const {
  return sees(words) && !sees_assignment() && !sees_label();
}

void Cursor::expected(std::string_view what) const {
  constexpr std::size_t kShown = 63;
  if (peek().kind == Token::Kind::end_of_file) refuse(at(), "expected {}, but the file ends", what);
  if (sees_end()) refuse(at(), "expected {}, but the statement ends", what);
  if (peek().kind == Token::Kind::string) unsupported(at(), "character strings");
  if (sees("%")) unsupported(at(), "derived types");
  if (sees("=>")) unsupported(at(), "pointers");
  refuse(at(), "expected {}; found '{}'", what, peek().text.substr(0, kShown));
}

}  // namespace sporkle::compiler
