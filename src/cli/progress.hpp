#pragma once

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

/// Thrown when work was stopped by Ctrl-C.
struct Interrupted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

Probe probe_with_progress(const Device& device, bool use_cached);

/// Calls `tune` with options that draw a progress bar, and that stop the search at Ctrl-C.
void with_tuning_progress(double seconds, const std::function<void(const TuneOptions&)>& tune);

}  // namespace sporkle::cli
