#include "cli/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>

namespace sporkle::cli {
namespace {

std::atomic<bool> interrupted = false;

class CatchInterrupt {
 public:
  CatchInterrupt() {
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) {
      constexpr std::string_view kNote =
          "\nsporkle: finishing a measurement; Ctrl-C again quits at once\n";
      interrupted = true;
      [[maybe_unused]] const auto written = write(STDERR_FILENO, kNote.data(), kNote.size());
    };
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(SIGINT, &action, &previous_);
  }
  CatchInterrupt(const CatchInterrupt&) = delete;
  CatchInterrupt& operator=(const CatchInterrupt&) = delete;
  ~CatchInterrupt() { sigaction(SIGINT, &previous_, nullptr); }

 private:
  struct sigaction previous_{};
};

}  // namespace

void Progress::show(const std::string& text) {
  if (isatty(STDERR_FILENO) == 0) return;
  static_cast<void>(std::fprintf(stderr, "\r\033[K%s", text.c_str()));
}

Probe probe_with_progress(const Device& device, bool use_cached) {
  const Progress progress("probing");
  return probe(device, {use_cached, [](std::string_view stage) {
                          Progress::show(fmt::format("probing: {}", stage));
                        }});
}

void with_tuning_progress(double seconds, const std::function<void(const TuneOptions&)>& tune) {
  const auto draw = [](double done) {
    constexpr int kWidth = 30;
    const std::string bar(static_cast<std::size_t>(done * kWidth), '#');
    Progress::show(fmt::format("tuning [{:<{}}] {:.0f}%", bar, kWidth, done * 100));
    return !interrupted;
  };
  const CatchInterrupt catching;
  const Progress progress("tuning");
  tune({.seconds = seconds, .progress = draw});
  if (interrupted) throw Interrupted();
}

}  // namespace sporkle::cli
