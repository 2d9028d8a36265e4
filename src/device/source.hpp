// The forms in which an operator hands a kernel to a device.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/pinned.hpp"
#include "device/capabilities.hpp"

namespace sporkle::hal {

/// A .comp file that is embedded at build time, or text from the kernel compiler or a user.
struct Shader {
  std::string_view name;
  std::string_view text;
};

/// A shader's preprocessor definitions. Every step of every new plan has some fifty of them, so
/// equal lists share their memory, and copying or comparing one touches none of it.
class Constants {
 public:
  struct Constant {
    std::string_view name;  ///< A literal. Those at different addresses count as different.
    std::int64_t value;     ///< Within 32 signed bits.
  };

  Constants() = default;
  explicit Constants(std::span<const Constant> list);
  Constants(std::initializer_list<Constant> list) : Constants(std::span(list)) {}

  [[nodiscard]] std::span<const Constant> list() const;
  /// These, and one more.
  [[nodiscard]] Constants with(Constant constant) const;

  [[nodiscard]] std::size_t hash() const { return digest_.front(); }
  bool operator==(const Constants& other) const { return digest_ == other.digest_; }

 private:
  std::array<std::uint64_t, 2> digest_{};
  std::shared_ptr<const std::vector<Constant>> list_;
};

/// A shader specialised by constants.
struct GlslSource {
  using Constant = Constants::Constant;

  const Shader* shader = nullptr;
  Constants constants;
  bool uses_matrix_units = false;  ///< The prelude then describes them.

  /// A user's, with its own #version. It gets no prelude, and binds its buffers by number.
  bool is_whole = false;
  std::shared_ptr<const void> owner{};  ///< Of a shader that is not embedded.
  /// It needs Arithmetic::subgroup_threads, of which its workgroup must be a multiple.
  bool uses_subgroups = false;

  static GlslSource own(std::string name, std::string text);

  /// By content, so that a kernel which is loaded again finds its program.
  bool operator==(const GlslSource& other) const;

  /// The text to compile: `preamble`, which begins with #version, then the constants, the prelude
  /// that hides the differences between the APIs, and the shader.
  [[nodiscard]] std::string text(std::string_view preamble) const;
  /// The constants alone.
  [[nodiscard]] std::string definitions() const;
};

/// The words that a launch passes to its kernel, such as sizes. A shader reads them as
/// `launch_parameter(i)`.
using Parameters = std::array<std::uint32_t, 12>;

/// A kernel in machine code. A workgroup is one call on one thread.
class NativeKernel : Pinned {
 public:
  /// The addresses of a launch's bindings, with their offsets added, and its parameters.
  struct Buffers : std::array<void*, baseline::kBuffers> {
    Parameters parameters{};
  };

  virtual ~NativeKernel() = default;

  /// How much working memory each workgroup gets: aligned, and uninitialised.
  [[nodiscard]] virtual std::size_t scratch_bytes() const { return 0; }

  virtual void run(const Buffers& buffers, std::int64_t group, std::byte* scratch) const = 0;
};

using NativeSource = std::shared_ptr<const NativeKernel>;

using Source = std::variant<GlslSource, NativeSource>;

}  // namespace sporkle::hal
