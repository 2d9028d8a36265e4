#pragma once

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

Probe probe_with_progress(const Device& device, bool use_cached);

/// Thrown when tuning was stopped by Ctrl-C.
struct Interrupted {};

/// Calls `tune` with options that draw a progress bar, and that stop the search at Ctrl-C. A second
/// Ctrl-C ends the program at once.
void with_tuning_progress(double seconds, const std::function<void(const TuneOptions&)>& tune);

}  // namespace sporkle::cli
