#include "api/kernel/shader_bindings.hpp"

#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"
#include "device/capabilities.hpp"

namespace sporkle::detail {
namespace {

// Names and numbers, and each other mark by itself.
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

}  // namespace

std::size_t count_bindings(std::string_view glsl) {
  const std::vector<std::string_view> words = words_of(glsl);
  // Without it, Vulkan's compiler would print its built-ins to the program's output.
  if (std::ranges::count(words, "version") == 0)
    fail("a shader must begin with #version, such as 450");
  std::size_t count = 0;
  for (std::size_t at = 0; at + 3 < words.size(); ++at) {
    if (words[at] == "uniform")
      fail("a shader takes only storage buffers; pass what is uniform in one");
    if ((words[at] != "binding" && words[at] != "set") || words[at + 1] != "=" || at == 0 ||
        (words[at - 1] != "(" && words[at - 1] != ","))
      continue;
    const auto number = parse_number<std::size_t>(words[at + 2]);
    if (!number ||
        std::cmp_greater_equal(*number, words[at] == "set" ? 1 : hal::baseline::kBuffers) ||
        (words[at + 3] != ")" && words[at + 3] != ","))
      fail("a binding must be a plain number from 0 to {}, and a set 0",
           hal::baseline::kBuffers - 1);
    if (words[at] == "binding") count = std::max(count, *number + 1);
  }
  return count;
}

}  // namespace sporkle::detail
