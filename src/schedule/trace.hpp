// Writes the stages of a stream's batches as they finish, in Chrome's trace format. Each device is
// a process, and each stage a thread of it. Thread-safe.
#pragma once

#include <exception>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "core/pinned.hpp"
#include "io/file.hpp"
#include "schedule/slot.hpp"

namespace sporkle::schedule {

class Trace : Pinned {
 public:
  explicit Trace(std::filesystem::path path);

  /// These keep a failure for close() to report, and do nothing after it.
  void add_lane(std::string_view device) noexcept;
  void add(const Slot& slot, double read_until) noexcept;

  void close();

 private:
  template <class Write>
  void attempt(Write write) noexcept;
  void write(std::string_view event);
  void write_span(const Slot& slot, std::size_t stage, hal::Interval interval);

  std::filesystem::path path_;
  std::mutex mutex_;
  std::optional<io::OutputFile> file_;
  std::exception_ptr error_;
  bool is_empty_ = true;
  std::vector<std::optional<double>> clock_offsets_;  // The juggler's clock less each lane's.
};

}  // namespace sporkle::schedule
