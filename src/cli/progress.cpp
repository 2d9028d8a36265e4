#include "cli/progress.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <utility>

#include "os/signals.hpp"
#include "os/terminal.hpp"

namespace sporkle::cli {

void ProgressBar::show(double done) {
  constexpr int kWidth = 30;
  const auto percent = static_cast<int>(done * 100);
  if (std::exchange(percent_, percent) == percent) return;
  const std::string bar(static_cast<std::size_t>(done * kWidth), '#');
  Progress::show(fmt::format("{} [{:<{}}] {}%", activity_, bar, kWidth, percent));
}

void Progress::show(const std::string& text) {
  if (!os::is_terminal(stderr)) return;
  static_cast<void>(std::fprintf(stderr, "\r\033[K%s", text.c_str()));
}

Probe probe_with_progress(const Device& device, bool use_cached) {
  const Progress progress("probing");
  return probe(device, {use_cached, [](std::string_view stage) {
                          Progress::show(fmt::format("probing: {}", stage));
                        }});
}

void with_tuning_progress(double seconds, const std::function<void(const TuneOptions&)>& tune) {
  const os::CatchInterrupt interrupt("finishing a measurement");
  ProgressBar bar("tuning");
  const auto draw = [&](double done) {
    bar.show(done);
    return !os::CatchInterrupt::was_caught();
  };
  tune({.seconds = seconds, .progress = draw});
  if (os::CatchInterrupt::was_caught())
    throw Interrupted("interrupted; what tuning had found is kept");
}

}  // namespace sporkle::cli
