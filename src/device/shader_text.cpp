#include "device/shader_text.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include "core/error.hpp"
#include "core/text.hpp"

namespace sporkle::hal {
namespace {

bool is_among(std::string_view word, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, word) != names.end();
}

// Whether the word shows that a thread depends on which others are in its workgroup.
bool ties_threads(std::string_view word) {
  return is_among(word, {"barrier", "shared"}) ||
         (word.starts_with("gl_") && word != "gl_LocalInvocationIndex");
}

}  // namespace

std::vector<std::string_view> words_of(std::string_view glsl) {
  const auto is_in_word = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  std::vector<std::string_view> words;
  while (!glsl.empty()) {
    const bool is_comment = glsl.starts_with("//") || glsl.starts_with("/*");
    std::size_t length =
        std::max<std::size_t>(std::ranges::find_if_not(glsl, is_in_word) - glsl.begin(), 1);
    if (is_comment) {
      length = glsl[1] == '/' ? std::min(glsl.find_first_of("\r\n"), glsl.size())
                              : std::min(glsl.find("*/", 2), glsl.size() - 2) + 2;
    } else if (std::isspace(static_cast<unsigned char>(glsl.front())) == 0) {
      words.push_back(glsl.substr(0, length));
    }
    glsl.remove_prefix(length);
  }
  return words;
}

std::string replaced(std::string_view glsl, std::vector<Replacement> replacements) {
  std::ranges::sort(replacements, {}, [](const Replacement& each) { return each.word.data(); });
  std::string edited;
  std::size_t copied = 0;
  for (const auto& [word, with] : replacements) {
    const auto place = static_cast<std::size_t>(word.data() - glsl.data());
    edited.append(glsl, copied, place - copied).append(with);
    copied = place + word.size();
  }
  return edited.append(glsl, copied);
}

Slots read_only_slots(const GlslSource& source) {
  if (source.is_whole) return {};
  const std::vector<std::string_view> words = words_of(source.shader->text);
  Slots slots = Slots().set();
  for (std::size_t at = 0; at + 3 < words.size(); ++at) {
    if (is_among(words[at], {"BUFFER", "buffer"})) return {};
    if (!is_among(words[at], {"WRITES", "UPDATES", "EXCHANGES"})) continue;
    const auto slot = parse_number<std::size_t>(words[at + 2]);
    if (!slot || *slot >= slots.size() || words[at + 3] != ",") return {};
    slots.reset(*slot);
  }
  return slots;
}

Narrowed narrowed(const GlslSource& source, std::int64_t max_threads) {
  const auto constants = source.constants.list();
  const auto threads = std::ranges::find(constants, "THREADS", &Constants::Constant::name);
  if (threads == constants.end() || threads->value <= max_threads) return {source};

  const std::string_view text = source.shader->text;
  const std::vector<std::string_view> words = words_of(text);
  if (std::ranges::any_of(words, ties_threads)) {
    fail<InternalError>("the kernel {} has {} threads, and the device allows {}",
                        source.shader->name, threads->value, max_threads);
  }
  std::int64_t parts = ceil_div(threads->value, max_threads);
  while (threads->value % parts != 0) ++parts;
  const std::int64_t width = threads->value / parts;

  std::vector<Replacement> edits;
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (at >= 2 && words[at - 2] == "local_size_x")
      edits.push_back({words[at], std::to_string(width)});
    if (words[at] == "gl_LocalInvocationIndex")
      edits.push_back({words[at], fmt::format("(gl_WorkGroupID.y * {}u + {})", width, words[at])});
  }
  GlslSource result =
      GlslSource::own(std::string(source.shader->name), replaced(text, std::move(edits)));
  result.constants = source.constants;
  return {std::move(result), static_cast<std::uint32_t>(parts)};
}

}  // namespace sporkle::hal
