#include "cli/anonymous.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <string_view>
#include <vector>

#include "os/child.hpp"
#include "os/process.hpp"

namespace sporkle::cli {
namespace {

bool is_alphanumeric(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0;
}

bool is_hexadecimal(char letter) {
  return std::isxdigit(static_cast<unsigned char>(letter)) != 0;
}

std::string in_lower_case(std::string text) {
  for (char& letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

// Wherever one stands as a word of its own, in either case. The longest go first.
void replace_phrases(std::string& text, std::vector<std::string> phrases, std::string_view with) {
  std::ranges::sort(phrases, std::greater(), &std::string::size);
  for (const std::string& phrase : phrases) {
    const std::string lower = in_lower_case(text);
    const std::string wanted = in_lower_case(phrase);
    for (std::size_t end = lower.size(); end >= wanted.size();) {
      const std::size_t at = lower.rfind(wanted, end - wanted.size());
      if (at == std::string::npos) break;
      const std::size_t after = at + wanted.size();
      const bool is_word = (at == 0 || !is_alphanumeric(lower[at - 1])) &&
                           (after == lower.size() || !is_alphanumeric(lower[after]));
      if (is_word) text.replace(at, wanted.size(), with);
      end = is_word ? at : after - 1;
    }
  }
}

// These may have spaces in them, or be relative, and so not look like one path.
std::vector<std::string> known_paths() {
  std::error_code gone;
  std::vector<std::string> paths{std::filesystem::current_path(gone).string()};
  for (const char* const name : {"HOME", "TMPDIR", "XDG_CACHE_HOME", "SPORKLE_CACHE_DIR",
                                 "SPORKLE_AMD_CLANG", "VK_DRIVER_FILES", "VK_ICD_FILENAMES"})
    paths.push_back(os::environment(name));
  std::erase_if(paths, [](const std::string& path) { return path.size() < 2; });
  return paths;
}

// "GB/s" and "RTX 3080/PCIe/SSE2" are none.
bool is_path(std::string_view word) {
  const std::size_t slash = word.find('/');
  if (slash == std::string_view::npos || word.size() == 1) return false;
  return slash == 0 || !is_alphanumeric(word.front()) || !is_alphanumeric(word[slash - 1]) ||
         word.substr(0, word.size() - 1).find('.', slash) != std::string_view::npos;
}

// A UUID, a hardware address, or any long run of digits.
bool is_identifier(std::string_view word) {
  constexpr int kFewestDigits = 12;
  int digits = 0;
  for (const char letter : word) {
    if (letter == '-' || letter == ':') continue;
    digits = is_hexadecimal(letter) ? digits + 1 : 0;
    if (digits == kFewestDigits) return true;
  }
  return false;
}

std::string without_personal_words(std::string_view text) {
  constexpr std::string_view kBreaks = " \t\n\"'`()[]{},;=";
  std::string result;
  bool follows_serial = false;  // It holds to the end of the line.
  while (!text.empty()) {
    const std::string_view word =
        text.substr(0, std::max<std::size_t>(text.find_first_of(kBreaks), 1));
    text.remove_prefix(word.size());
    const bool has_digit = word.find_first_of("0123456789") != std::string_view::npos;
    follows_serial =
        word != "\n" &&
        (follows_serial || in_lower_case(std::string(word)).find("serial") != std::string::npos);
    if (is_path(word)) {
      result += "<path>";
    } else if (is_identifier(word) || (follows_serial && has_digit) ||
               (word.size() > 1 && word.find('@') != std::string_view::npos)) {
      result += "<id>";
    } else {
      result += word;
    }
  }
  return result;
}

}  // namespace

std::string anonymous(std::string text) {
  replace_phrases(text, known_paths(), "<path>");
  text = without_personal_words(text);
  replace_phrases(text, os::personal_names(), "<name>");
  return text;
}

}  // namespace sporkle::cli
