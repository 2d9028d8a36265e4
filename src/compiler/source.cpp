#include "compiler/source.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace sporkle::compiler {

Source::Source(std::string name, std::string_view text) : name_(std::move(name)) {
  if (text.size() > limits::kSourceBytes)
    fail("{}: a kernel file may have at most {}", name_, format_bytes(limits::kSourceBytes));
  text = about(name_, [&] { return utf8_text(text, "a kernel file"); });
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) text_ += text[at] == '\r' ? '\n' : text[at];
  }
  if (!text_.ends_with('\n')) text_ += '\n';
}

std::string Source::explain(const Diagnostic& diagnostic) const {
  constexpr std::size_t kShownEachWay = 100;
  const auto [line, column] = diagnostic.at;
  std::string_view text = text_;
  for (int skipped = 1; skipped < line; ++skipped) text.remove_prefix(text.find('\n') + 1);
  text = text.substr(0, text.find('\n'));
  const std::size_t caret = std::min<std::size_t>(std::max(column, 1) - 1, text.size());
  const std::size_t first = caret - std::min(caret, kShownEachWay);

  std::string shown(text.substr(first, caret - first + kShownEachWay));
  std::ranges::replace_if(
      shown, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, ' ');
  return fmt::format("{}:{}:{}: {}\n  {}\n  {:>{}}", name_, line, column, diagnostic.what(), shown,
                     '^', caret - first + 1);
}

}  // namespace sporkle::compiler
