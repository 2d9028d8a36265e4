#include "api/kernel/shader_bindings.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"
#include "device/shader_text.hpp"

namespace sporkle::detail {

std::size_t count_bindings(std::string_view glsl) {
  const std::vector<std::string_view> words = hal::words_of(glsl);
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
