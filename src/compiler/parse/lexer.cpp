#include "compiler/parse/lexer.hpp"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

namespace sporkle::compiler {
namespace {

constexpr std::string_view kBlanks = " \t\f";
constexpr std::size_t kLongestName = 63;

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
bool is_letter(char c) {
  return c >= 'a' && c <= 'z';
}
bool is_in_name(char c) {
  return is_letter(c) || is_digit(c) || c == '_';
}
bool is_quote(char c) {
  return c == '\'' || c == '"';
}

// One or more lines, joined, with the place that each character came from.
struct LogicalLine {
  std::string text;
  std::vector<Location> places;

  void append(std::string_view part, Location at) {
    for (const char c : part) {
      text += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
      places.push_back(at);
      ++at.column;
    }
  }
};

class Scanner {
 public:
  Scanner(const LogicalLine& line, std::vector<Token>& tokens) : line_(line), tokens_(tokens) {}

  void scan() {
    while ((next_ = line_.text.find_first_not_of(kBlanks, next_)) != std::string::npos) {
      const Location at = line_.places[next_];
      if (peek() == ';') {
        ++next_;
        end_statement(at);
        continue;
      }
      auto [kind, text] = token(at);
      tokens_.push_back({kind, std::move(text), at});
    }
    if (!line_.places.empty())
      end_statement({line_.places.back().line, line_.places.back().column + 1});
  }

 private:
  using Kind = Token::Kind;

  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return next_ + ahead < line_.text.size() ? line_.text[next_ + ahead] : '\0';
  }

  std::string take(std::size_t count) {
    return line_.text.substr(std::exchange(next_, next_ + count), count);
  }

  std::string take_while(bool (*belongs)(char)) {
    std::size_t count = 0;
    while (belongs(peek(count))) ++count;
    return take(count);
  }

  void end_statement(Location at) {
    if (!tokens_.empty() && tokens_.back().kind != Kind::end_of_statement)
      tokens_.push_back({Kind::end_of_statement, "", at});
  }

  // Of ".and." or the like, if one begins here.
  [[nodiscard]] std::size_t dotted_length() const {
    std::size_t length = 1;
    while (is_letter(peek(length))) ++length;
    return peek() == '.' && length > 1 && peek(length) == '.' ? length + 1 : 0;
  }

  std::string kind_suffix() { return peek() == '_' ? take_while(is_in_name) : ""; }

  std::string quoted(Location at) {
    const std::size_t end = line_.text.find(peek(), next_ + 1);
    if (end == std::string::npos) refuse(at, "this string never ends");
    const std::string whole = take(end + 1 - next_);
    return whole.substr(1, whole.size() - 2);
  }

  std::pair<Kind, std::string> number() {
    Kind kind = Kind::integer;
    std::string text = take_while(is_digit);
    if (peek() == '.' && dotted_length() == 0) {
      kind = Kind::real;
      text += take(1);
      text += take_while(is_digit);
    }
    const std::size_t lead = peek(1) == '+' || peek(1) == '-' ? 2 : 1;
    if ((peek() == 'e' || peek() == 'd') && is_digit(peek(lead))) {
      kind = Kind::real;
      text += take(lead);
      text += take_while(is_digit);
    }
    return {kind, text + kind_suffix()};
  }

  std::string dotted() {
    constexpr std::pair<std::string_view, std::string_view> kComparisons[] = {
        {".eq.", "=="}, {".ne.", "/="}, {".lt.", "<"},
        {".le.", "<="}, {".gt.", ">"},  {".ge.", ">="}};
    std::string text = take(dotted_length());
    for (const auto& [old, modern] : kComparisons) {
      if (text == old) return std::string(modern);
    }
    kind_suffix();  // A logical's kind changes no value.
    return text;
  }

  std::string symbol(Location at) {
    for (const std::string_view pair :
         {"**", "==", "/=", "<=", ">=", "::", "=>", "(/", "/)", "//"}) {
      if (peek() == pair[0] && peek(1) == pair[1]) return take(2);
    }
    if (peek() == '#') unsupported(at, "preprocessor directives");
    if (static_cast<unsigned char>(peek()) > 0x7F)
      refuse(at, "only a comment may hold a character outside ASCII");
    if (std::string_view("+-*/()[]=<>,:%@").find(peek()) == std::string_view::npos)
      refuse(at, "this character has no meaning here");
    return take(1);
  }

  std::pair<Kind, std::string> token(Location at) {
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return number();
    if (dotted_length() > 0) return {Kind::symbol, dotted()};
    if (is_quote(peek())) return {Kind::string, quoted(at)};
    if (!is_letter(peek())) return {Kind::symbol, symbol(at)};
    std::string name = take_while(is_in_name);
    if ((name == "b" || name == "o" || name == "z") && is_quote(peek()))
      return {Kind::bits, name + quoted(at)};
    if (name.size() > kLongestName) refuse(at, "a name has at most {} characters", kLongestName);
    return {Kind::name, std::move(name)};
  }

  const LogicalLine& line_;
  std::vector<Token>& tokens_;
  std::size_t next_ = 0;
};

// `quote` is that of a string which is still open.
std::size_t start_of_comment(std::string_view line, char& quote) {
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (quote == '\0' && line[at] == '!') return at;
    if (line[at] == quote) {
      quote = '\0';
    } else if (quote == '\0' && is_quote(line[at])) {
      quote = line[at];
    }
  }
  return line.size();
}

// Other comments that begin with "!@" belong to other tools.
void scan_directive(std::string_view comment, Location at, std::vector<Token>& tokens) {
  if (!comment.starts_with("!@")) return;
  LogicalLine directive;
  directive.append(comment.substr(1, comment.find('!', 1) - 1), {at.line, at.column + 1});
  const std::string& text = directive.text;
  const std::string_view word(text.begin() + 1,
                              std::find_if_not(text.begin() + 1, text.end(), is_in_name));
  if (word == "kernel" || word == "shared") Scanner(directive, tokens).scan();
}

}  // namespace

std::vector<Token> tokenize(const Source& source) {
  std::vector<Token> tokens;
  LogicalLine joined;
  std::optional<Location> continuation;
  char quote = '\0';
  int number = 0;
  for (std::string_view rest = source.text(); !rest.empty();
       rest.remove_prefix(rest.find('\n') + 1)) {
    ++number;
    const auto place = [&](std::size_t index) {
      return Location{number, static_cast<int>(index) + 1};
    };
    const std::string_view line = rest.substr(0, rest.find('\n'));
    const std::size_t comment = start_of_comment(line, quote);
    const std::string_view code = line.substr(0, comment);
    if (std::size_t first = code.find_first_not_of(kBlanks); first != std::string_view::npos) {
      first = continuation && code[first] == '&' ? first + 1 : 0;
      if (continuation && first == 0) joined.append(" ", place(0));
      std::size_t end = code.find_last_not_of(kBlanks) + 1;
      continuation =
          end > first && code[end - 1] == '&' ? std::optional(place(--end)) : std::nullopt;
      joined.append(code.substr(first, end - first), place(first));
    }
    if (continuation) continue;
    Scanner(std::exchange(joined, {}), tokens).scan();
    quote = '\0';
    scan_directive(line.substr(comment), place(comment), tokens);
  }
  if (continuation) refuse(*continuation, "no line follows this continuation");
  tokens.push_back(
      {Token::Kind::end_of_file, "", tokens.empty() ? Location{1, 1} : tokens.back().at});
  return tokens;
}

}  // namespace sporkle::compiler
