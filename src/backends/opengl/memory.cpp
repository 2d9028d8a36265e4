#include "backends/opengl/memory.hpp"

#include <array>
#include <span>
#include <string_view>

#include "backends/opengl/buffer.hpp"
#include "core/scope_exit.hpp"

namespace sporkle::opengl {
namespace {

constexpr GLenum kFreeKibibytes = 0x9049;  // GL_NVX_gpu_memory_info
constexpr GLbitfield kMapped = GL_MAP_PERSISTENT_BIT | GL_MAP_COHERENT_BIT;

constexpr Storage kUpload{.flags = kMapped | GL_MAP_WRITE_BIT | GL_CLIENT_STORAGE_BIT};
constexpr Storage kDownload{.flags = kMapped | GL_MAP_READ_BIT | GL_CLIENT_STORAGE_BIT};

struct NamedStorage {
  const char* name;
  Storage storage;
};

constexpr std::size_t kHints = 9;  // They come first, and need no extension.
constexpr NamedStorage kWays[] = {
    {"hint STATIC_DRAW", {GL_STATIC_DRAW}},
    {"hint STATIC_READ", {GL_STATIC_READ}},
    {"hint STATIC_COPY", {GL_STATIC_COPY}},
    {"hint DYNAMIC_DRAW", {GL_DYNAMIC_DRAW}},
    {"hint DYNAMIC_READ", {GL_DYNAMIC_READ}},
    {"hint DYNAMIC_COPY", {GL_DYNAMIC_COPY}},
    {"hint STREAM_DRAW", {GL_STREAM_DRAW}},
    {"hint STREAM_READ", {GL_STREAM_READ}},
    {"hint STREAM_COPY", {GL_STREAM_COPY}},
    {"storage, no flags", {}},
    {"storage, dynamic", {.flags = GL_DYNAMIC_STORAGE_BIT}},
    {"storage, persistent write", {.flags = kMapped | GL_MAP_WRITE_BIT}},
    {"storage, persistent write, client", kUpload},
    {"storage, persistent read, client", kDownload},
};

// With no flags the host can never touch a buffer, so the driver has no cause to move it off the
// GPU.
Storage storage_for_tensors(const Physical& physical) {
  if (physical.persistent_mapping) return physical.device_memory ? Storage{} : kDownload;
  return {physical.device_memory ? GLenum{GL_STATIC_COPY} : GLenum{GL_STREAM_READ}};
}

// OpenGL has no query for a buffer's place, but NVIDIA's driver tells it in debug messages.
Probe::Location location_in_log(const Api& gl) {
  Probe::Location location = Probe::Location::unstated;
  std::array<char, 4 * kKiB> text{};
  while (gl.glGetDebugMessageLog(1, text.size(), nullptr, nullptr, nullptr, nullptr, nullptr,
                                 text.data()) > 0) {
    const std::string_view message = text.data();
    if (const auto use = message.find("will use "); use != std::string_view::npos) {
      location = message.substr(use).starts_with("will use VIDEO") ? Probe::Location::device
                                                                   : Probe::Location::system;
    }
  }
  return location;
}

}  // namespace

std::unique_ptr<hal::Buffer> Allocator::allocate(std::size_t bytes, hal::Memory memory) {
  if (memory == hal::Memory::device) {
    return std::make_unique<Buffer>(context_, bytes, storage_for_tensors(physical_), false);
  }
  if (!physical_.persistent_mapping) return std::make_unique<Buffer>(bytes);
  return std::make_unique<Buffer>(context_, bytes,
                                  memory == hal::Memory::upload ? kUpload : kDownload, true);
}

std::vector<hal::Residency::Way> Allocator::ways() const {
  std::vector<Way> ways;
  for (const auto& [name, storage] :
       std::span(kWays, physical_.persistent_mapping ? std::size(kWays) : kHints)) {
    ways.push_back({name, storage == storage_for_tensors(physical_)});
  }
  return ways;
}

hal::Residency::Placed Allocator::allocate_by(std::size_t way, std::size_t bytes) {
  Placed placed;
  context_.call([&](const Api& gl) {
    context_.finish();
    const std::optional<std::uint64_t> before = free_bytes();
    gl.glEnable(GL_DEBUG_OUTPUT);
    const ScopeExit quiet([&] { gl.glDisable(GL_DEBUG_OUTPUT); });
    placed.buffer = std::make_unique<Buffer>(context_, bytes, kWays[way].storage, false);
    // A driver finds the memory when it is first used.
    gl.glClearBufferData(GL_COPY_WRITE_BUFFER, GL_R8, GL_RED, GL_UNSIGNED_BYTE, nullptr);
    context_.finish();
    gl.check("allocating a buffer");

    placed.location = location_in_log(gl);
    if (placed.location == Probe::Location::unstated && before) {
      const bool took_room = free_bytes().value_or(0) + (bytes / 2) < *before;
      placed.location = took_room ? Probe::Location::device : Probe::Location::system;
    }
  });
  return placed;
}

std::optional<std::uint64_t> Allocator::free_bytes() {
  if (!physical_.reports_memory) return std::nullopt;
  GLint64 kibibytes = 0;
  context_.call([&](const Api& gl) { gl.glGetInteger64v(kFreeKibibytes, &kibibytes); });
  return static_cast<std::uint64_t>(kibibytes) * kKiB;
}

}  // namespace sporkle::opengl
