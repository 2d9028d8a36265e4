#pragma once

#include <cstdio>
#include <functional>
#include <memory>

namespace sporkle::os {

/// The system's promise that a file does not change unannounced. Whoever opens it for writing or
/// truncates it, in any process, waits until the holder has been told. A forked child holds none.
class ReadLease {
 public:
  /// Ends the lease, and tells whether the writer was still waiting: it waits only so long.
  using Release = std::function<bool()>;
  using Notice = std::function<void(const Release&)>;

  /// `before_change` is called at most once, on any thread, and must not throw. The lease ends by
  /// the time it returns. Null if there is no lease to be had: the file is another user's, is open
  /// for writing, or is on a file system that other machines can change.
  static std::unique_ptr<ReadLease> take(std::FILE* file, Notice before_change);

  ReadLease(const ReadLease&) = delete;
  ReadLease& operator=(const ReadLease&) = delete;
  /// Waits for `before_change`, if that is running.
  ~ReadLease();

  /// Whether nobody has asked to write the file since the lease was taken.
  [[nodiscard]] bool is_held() const;
  /// Returns once `before_change` has run for every lease that a writer has asked for.
  static void answer_writers();

 private:
  class Watcher;

  ReadLease() = default;

  int descriptor_ = -1;
  Notice before_change_;
};

}  // namespace sporkle::os
