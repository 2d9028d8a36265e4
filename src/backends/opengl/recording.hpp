#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/opengl/context.hpp"
#include "device/device.hpp"

namespace sporkle::opengl {

/// OpenGL has no command buffers, so the commands are issued again at each submission.
class Recording final : public hal::Recording {
 public:
  Recording(Context& context, std::span<const hal::Command> commands, hal::Timing timing);

  [[nodiscard]] hal::Interval interval() const override;

  /// On the context's thread.
  void issue(const Api& gl) const;

 private:
  Context& context_;
  std::vector<hal::Command> commands_;
  std::optional<Object> start_;
  std::optional<Object> end_;
};

}  // namespace sporkle::opengl
