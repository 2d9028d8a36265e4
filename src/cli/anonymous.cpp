#include "cli/anonymous.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <sstream>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "os/child.hpp"
#include "os/process.hpp"

namespace sporkle::cli {
namespace {

constexpr std::string_view kWordBreaks = " \t\n\"'`()[]{},;=";
constexpr std::string_view kSomeName = "<name>";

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
  for (const char* const name :
       {"HOME", "TMPDIR", "XDG_CACHE_HOME", "SPORKLE_CACHE_DIR", "SPORKLE_AMD_CLANG",
        "VK_DRIVER_FILES", "VK_ADD_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_LAYER_PATH"}) {
    std::istringstream list(paths.emplace_back(os::environment(name)));
    for (std::string path; std::getline(list, path, ':');) paths.push_back(path);
  }
  std::erase_if(paths, [](const std::string& path) { return path.size() < 2; });
  return paths;
}

// "GB/s" and "RTX 3080/PCIe/SSE2" are no paths, unless a file's extension comes later in the line.
std::size_t first_slash_of_a_path(std::string_view line) {
  for (std::size_t at = line.find('/'); at != std::string_view::npos; at = line.find('/', at + 1)) {
    const bool follows_word = at > 0 && is_alphanumeric(line[at - 1]);
    const bool stands_alone = at > 0 && line.substr(at - 1).starts_with(" / ");
    if (!follows_word && !stands_alone) return at;
    const std::size_t word = line.find_last_of(kWordBreaks, at) + 1;
    if (!stands_alone && !is_alphanumeric(line[word])) return at;
    for (std::size_t dot = at; dot + 1 < line.size(); ++dot) {
      if (line[dot] == '.' && std::isalpha(static_cast<unsigned char>(line[dot + 1])) != 0)
        return at;
    }
  }
  return std::string_view::npos;
}

// Such as ": Permission denied", if the line ends so.
std::string system_error_at_end(std::string_view line) {
  constexpr int kLastError = 133;
  for (int error = 1; error <= kLastError; ++error) {
    std::string ending = ": " + std::generic_category().message(error);
    if (line.ends_with(ending)) return ending;
  }
  return "";
}

// A path may hold any character, so nothing says where it ends, and the rest of its line goes with
// it. Nor does anything say where a relative one begins, so that takes all since the last colon.
std::string without_path(const std::string& line) {
  std::size_t start = first_slash_of_a_path(line);
  if (start == std::string::npos) return line;
  if (start > 0 && line[start - 1] == '~') --start;
  const bool is_absolute =
      start == 0 || std::string_view(" \t\"'([=").find(line[start - 1]) != std::string_view::npos;
  if (!is_absolute) {
    const std::size_t colon = line.rfind(": ", start);
    start = colon == std::string::npos ? 0 : colon + 2;
  }
  return line.substr(0, start) + "<path>" + system_error_at_end(line);
}

std::string without_paths(std::string text) {
  replace_phrases(text, known_paths(), "~/");
  std::string result;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);)
    result += without_path(line) + (lines.eof() ? "" : "\n");
  return result;
}

// The system may know a host by its short name alone, while a driver prints its domain too.
void remove_domains(std::string& text) {
  for (std::size_t at = text.find(kSomeName); at != std::string::npos;
       at = text.find(kSomeName, at)) {
    at += kSomeName.size();
    if (at + 1 < text.size() && text[at] == '.' && is_alphanumeric(text[at + 1]))
      text.erase(at, text.find_first_of(kWordBreaks, at) - at);
  }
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
  std::string result;
  bool follows_serial = false;  // It holds to the end of the line.
  while (!text.empty()) {
    const std::string_view word =
        text.substr(0, std::max<std::size_t>(text.find_first_of(kWordBreaks), 1));
    text.remove_prefix(word.size());
    const bool has_digit = word.find_first_of("0123456789") != std::string_view::npos;
    follows_serial =
        word != "\n" &&
        (follows_serial || in_lower_case(std::string(word)).find("serial") != std::string::npos);
    if (is_identifier(word) || (follows_serial && has_digit) ||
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
  text = without_personal_words(without_paths(std::move(text)));
  replace_phrases(text, os::personal_names(), kSomeName);
  remove_domains(text);
  return text;
}

}  // namespace sporkle::cli
