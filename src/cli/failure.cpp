#include "cli/failure.hpp"

#include <cstdio>
#include <new>

#include "cli/progress.hpp"
#include "sporkle/error.hpp"

namespace sporkle::cli {

Exit Failure::announce() const {
  Progress::show("");
  static_cast<void>(std::fprintf(stderr, "sporkle: %s\n", message.c_str()));
  return status;
}

Failure Failure::of(const std::string& subject) const {
  return message.starts_with(subject + ": ") ? *this : Failure{status, subject + ": " + message};
}

std::optional<Failure> attempt(const std::function<void()>& action) try {
  action();
  return std::nullopt;
} catch (const InputError& error) {
  return Failure{Exit::bad_input, error.what()};
} catch (const Interrupted& interruption) {
  return Failure{Exit::interrupted, interruption.what()};
} catch (const std::bad_alloc&) {
  return Failure{Exit::device_failed, "out of memory"};
} catch (const std::exception& error) {
  return Failure{Exit::device_failed, error.what()};
}

}  // namespace sporkle::cli
