#include "sporkle/shader.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "api/kernel/shader_bindings.hpp"
#include "api/launch.hpp"
#include "api/operands.hpp"
#include "api/state.hpp"
#include "core/text.hpp"
#include "io/file.hpp"

namespace sporkle {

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
  const std::string bytes = io::read_bytes(path, kMiB);
  std::string text(io::about(path, [&] { return utf8_text(bytes, "a shader"); }));
  const std::size_t bindings = io::about(path, [&] { return detail::count_bindings(text); });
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
