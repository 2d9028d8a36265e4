#pragma once

#include <array>
#include <csignal>
#include <stdexcept>
#include <string>

#include "sporkle/probe.hpp"
#include "sporkle/tune.hpp"

namespace sporkle::cli {

/// A line on a terminal that says what is going on, and goes when that is done.
class Progress {
 public:
  explicit Progress(const std::string& text) { show(text); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { show(""); }

  static void show(const std::string& text);
};

class ProgressBar {
 public:
  explicit ProgressBar(const std::string& activity) : activity_(activity), line_(activity) {}

  void show(double done);

 private:
  std::string activity_;
  Progress line_;
  int percent_ = -1;
};

/// While it exists, Ctrl-C, SIGTERM or SIGHUP only says what is left to do, and is noted. A second
/// ends the program.
class CatchInterrupt {
 public:
  /// `note` is a literal.
  explicit CatchInterrupt(const char* note);
  CatchInterrupt(const CatchInterrupt&) = delete;
  CatchInterrupt& operator=(const CatchInterrupt&) = delete;
  ~CatchInterrupt();

  static bool was_caught();

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};
  std::array<struct sigaction, kSignals.size()> previous_{};
  const char* previous_note_;
};

/// Thrown when work was stopped by Ctrl-C.
struct Interrupted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

Probe probe_with_progress(const Device& device, bool use_cached);

/// Calls `tune` with options that draw a progress bar, and that stop the search at Ctrl-C.
void with_tuning_progress(double seconds, const std::function<void(const TuneOptions&)>& tune);

}  // namespace sporkle::cli
