#include "cli/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <utility>

namespace sporkle::cli {
namespace {

std::atomic<bool> interrupted = false;

std::atomic<const char*> left_to_do = "";

void note_interrupt(int /*signal*/) {
  interrupted = true;
  for (const char* const text :
       {"\nsporkle: ", left_to_do.load(), "; Ctrl-C again quits at once\n"}) {
    [[maybe_unused]] const auto written = write(STDERR_FILENO, text, std::strlen(text));
  }
}

}  // namespace

CatchInterrupt::CatchInterrupt(const char* note) : previous_note_(left_to_do.exchange(note)) {
  struct sigaction action{};
  action.sa_handler = note_interrupt;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (std::size_t index = 0; index < kSignals.size(); ++index) {
    sigaction(kSignals[index], nullptr, &previous_[index]);
    const bool is_under_nohup = kSignals[index] == SIGHUP && previous_[index].sa_handler == SIG_IGN;
    if (!is_under_nohup) sigaction(kSignals[index], &action, nullptr);
  }
}

CatchInterrupt::~CatchInterrupt() {
  left_to_do = previous_note_;
  for (std::size_t index = 0; index < kSignals.size(); ++index)
    sigaction(kSignals[index], &previous_[index], nullptr);
}

bool CatchInterrupt::was_caught() {
  return interrupted;
}

void ProgressBar::show(double done) {
  constexpr int kWidth = 30;
  const auto percent = static_cast<int>(done * 100);
  if (std::exchange(percent_, percent) == percent) return;
  const std::string bar(static_cast<std::size_t>(done * kWidth), '#');
  Progress::show(fmt::format("{} [{:<{}}] {}%", activity_, bar, kWidth, percent));
}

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
  const CatchInterrupt interrupt("finishing a measurement");
  ProgressBar bar("tuning");
  const auto draw = [&](double done) {
    bar.show(done);
    return !interrupted;
  };
  tune({.seconds = seconds, .progress = draw});
  if (interrupted) throw Interrupted("interrupted; what tuning had found is kept");
}

}  // namespace sporkle::cli
