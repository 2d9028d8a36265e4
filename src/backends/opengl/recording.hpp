#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/opengl/context.hpp"
#include "device/barriers.hpp"
#include "device/device.hpp"

namespace sporkle::opengl {

/// OpenGL has no command buffers, so the commands are issued again at each submission.
class Recording final : public hal::Recording {
 public:
  /// With no `clock_bits`, a timed one is waited for as it is issued.
  Recording(Context& context, std::span<const hal::Command> commands, hal::Timing timing,
            unsigned clock_bits);

  [[nodiscard]] hal::Interval interval() const override;

  /// Whether issuing it waits for the GPU.
  [[nodiscard]] bool waits() const;

  /// On the context's thread.
  void issue(const Api& gl);

 private:
  Context& context_;
  std::vector<hal::Command> commands_;
  std::vector<hal::Issued> order_;
  unsigned clock_bits_;
  std::optional<hal::Interval> by_host_;
  std::optional<Object> start_;
  std::optional<Object> end_;
};

}  // namespace sporkle::opengl
