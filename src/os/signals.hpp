// A program's signals belong to the program, so these are for the command and not for the library.
#pragma once

#include <memory>

namespace sporkle::os {

/// While it exists, Ctrl-C, SIGTERM or SIGHUP only prints a message, and is noted. A second ends
/// the program.
class CatchInterrupt {
 public:
  /// `note` is a literal that says what is left to do.
  explicit CatchInterrupt(const char* note);
  CatchInterrupt(const CatchInterrupt&) = delete;
  CatchInterrupt& operator=(const CatchInterrupt&) = delete;
  ~CatchInterrupt();

  static bool was_caught();

 private:
  struct Previous;
  std::unique_ptr<Previous> previous_;
};

/// From now on, a write past the limit on file sizes fails, and does not kill the process.
void survive_file_size_limit();

}  // namespace sporkle::os
