#pragma once

#include <cstdio>
#include <functional>
#include <memory>

namespace sporkle::os {

/// The system's promise that a file does not change unannounced. Whoever opens it for writing or
/// truncates it, in any process, waits until the holder has been told. A forked child holds none.
class ReadLease {
 public:
  /// `before_change` is called at most once, on another thread, and must not throw. The lease ends
  /// when it returns. Null if there is no lease to be had: the file is another user's, is open for
  /// writing, or is on a file system that other machines can change.
  static std::unique_ptr<ReadLease> take(std::FILE* file, std::function<void()> before_change);

  ReadLease(const ReadLease&) = delete;
  ReadLease& operator=(const ReadLease&) = delete;
  /// Waits for `before_change`, if that is running.
  ~ReadLease();

  /// Whether nobody has asked to write the file since the lease was taken.
  [[nodiscard]] bool is_held() const;

 private:
  class Watcher;

  ReadLease() = default;

  int descriptor_ = -1;
  std::function<void()> before_change_;
};

}  // namespace sporkle::os
