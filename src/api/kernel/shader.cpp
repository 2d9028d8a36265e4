#include "sporkle/shader.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <mutex>
#include <utility>

#include "api/launch.hpp"
#include "api/operands.hpp"
#include "api/state.hpp"
#include "core/text.hpp"
#include "io/file.hpp"

namespace sporkle {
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
      const std::string_view end = glsl[1] == '/' ? "\n" : "*/";
      length = std::min(glsl.find(end, 2), glsl.size() - end.size()) + end.size();
    } else if (std::isspace(static_cast<unsigned char>(glsl.front())) == 0) {
      words.push_back(glsl.substr(0, length));
    }
    glsl.remove_prefix(length);
  }
  return words;
}

// A driver may crash on what is declared and not bound.
std::size_t count_bindings(std::string_view glsl) {
  const std::vector<std::string_view> words = words_of(glsl);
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
      fail("a binding must be a number from 0 to {}, in set 0", hal::baseline::kBuffers - 1);
    if (words[at] == "binding") count = std::max(count, *number + 1);
  }
  return count;
}

}  // namespace

struct Shader::Impl {
  Device device;
  hal::GlslSource source;
  std::size_t bindings;
  std::mutex mutex{};
  LruCache<std::array<std::int64_t, 3>, std::shared_ptr<plan::Plan>> plans{16};
};

Shader::Shader(const Device& device, const std::filesystem::path& path) {
  const Device home = detail::Access::fixed(device);
  hal::Runtime& runtime = detail::runtime_of(home);
  if (runtime.capabilities().code != hal::Code::glsl)
    fail("a GLSL shader needs Vulkan or OpenGL; the device is {}", home.info().id);
  std::string text = io::read_text(path, kMiB);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  const std::size_t bindings = io::about(path, [&] { return count_bindings(text); });
  hal::GlslSource source = hal::GlslSource::own(path.string(), std::move(text));
  source.is_whole = true;
  runtime.compile(source);
  impl_ = make_process_local<Impl>(home, std::move(source), bindings);
}

void Shader::run(const std::array<std::int64_t, 3>& groups,
                 const std::vector<Tensor>& tensors) const {
  hal::Runtime& runtime = detail::runtime_of(impl_->device);
  if (tensors.size() != impl_->bindings)
    fail("the shader needs a tensor for each binding, so {}; got {}", impl_->bindings,
         tensors.size());
  const std::int64_t most = runtime.capabilities().max_groups;
  if (std::ranges::min(groups) < 0 || groups[0] > most ||
      std::max(groups[1], groups[2]) > hal::baseline::kGroups)
    fail("workgroups must be from 0 to [{0}, {1}, {1}]; got {2}", most, hal::baseline::kGroups,
         groups);
  detail::Tensors operands{};
  std::vector<plan::Slot> slots;
  for (const Tensor& tensor : tensors) {
    operands.at(slots.size()) = detail::require_on(impl_->device, &tensor, "shader", "tensor");
    slots.push_back(slots.size());
  }
  if (std::ranges::min(groups) == 0) return;

  const std::scoped_lock lock(impl_->mutex);
  const auto plan = impl_->plans.find_or_make(groups, [&] {
    const std::array planes{static_cast<std::uint32_t>(groups[1]),
                            static_cast<std::uint32_t>(groups[2])};
    return std::make_shared<plan::Plan>(
        runtime, plan::Recipe{.run = {{impl_->source, slots, groups[0], 0, 0, planes}}});
  });
  detail::launch(plan, plan::Plan::Phases::run, impl_->device, operands,
                 std::span(operands).first(tensors.size()));
}

}  // namespace sporkle
