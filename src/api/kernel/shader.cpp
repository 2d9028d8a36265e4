#include "sporkle/shader.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "api/kernel/shader_bindings.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "io/file.hpp"
#include "runtime/kernel/shader.hpp"
#include "runtime/tensors.hpp"

namespace sporkle {

struct Shader::Impl final : detail::ShaderExecutable {
  using ShaderExecutable::ShaderExecutable;
};

Shader::Shader(const Device& device, const std::filesystem::path& path) {
  const Device home = detail::Access::fixed(device);
  hal::Runtime& runtime = detail::runtime_of(home);
  if (runtime.capabilities().code != hal::Code::glsl)
    fail("a GLSL shader needs Vulkan or OpenGL; the device is {}", home.info().id);
  const std::string bytes = io::read_bytes(path, kMiB);
  std::string text(io::about(path, [&] { return utf8_text(bytes, "a shader"); }));
  const std::size_t bindings = io::about(path, [&] { return detail::count_bindings(text); });
  if (const int most = runtime.capabilities().descriptors; std::cmp_greater(bindings, most))
    fail("{}: a shader on {} has at most {} bindings; this has {}", path.string(), home.info().id,
         most, bindings);
  hal::GlslSource source = hal::GlslSource::own(path.string(), std::move(text));
  source.is_whole = true;
  runtime.compile(source);
  impl_ = make_process_local<Impl>(home, std::move(source), bindings);
}

void Shader::run(const std::array<std::int64_t, 3>& groups,
                 const std::vector<Tensor>& tensors) const {
  const hal::Runtime& runtime = detail::runtime_of(impl_->device());
  if (tensors.size() != impl_->bindings())
    fail("the shader needs a tensor for each binding, so {}; got {}", impl_->bindings(),
         tensors.size());
  const std::int64_t most = runtime.capabilities().max_groups;
  if (std::ranges::min(groups) < 0 || groups[0] > most ||
      std::max(groups[1], groups[2]) > hal::baseline::kGroups)
    fail("workgroups must be from 0 to [{0}, {1}, {1}]; got {2}", most, hal::baseline::kGroups,
         groups);
  const std::size_t most_bytes = runtime.capabilities().max_descriptor_bytes;
  for (const Tensor& tensor : tensors) {
    detail::require_on(impl_->device(), tensor, "shader", "tensor");
    const std::size_t bytes = byte_count(tensor.shape(), tensor.dtype());
    if (most_bytes > 0 && bytes > most_bytes)
      fail<OutOfMemoryError>("a shader on {} can bind at most {} of a tensor; got one of {}",
                             runtime.info().id, format_bytes(most_bytes), format_bytes(bytes));
  }
  if (std::ranges::min(groups) > 0) impl_->run(groups, tensors);
}

}  // namespace sporkle
