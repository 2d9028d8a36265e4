// Every exception that Sporkle throws, apart from std::bad_alloc, is one of these.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>

#include "sporkle/export.h"

namespace sporkle {

class SPORKLE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  std::optional<std::int64_t> batch;  ///< From a stream: the batch that it concerns.
};

/// The request breaks a rule. The message gives the operation, the rule and the values received.
class SPORKLE_API InputError : public Error {
 public:
  using Error::Error;
};

/// The request was valid, but the device, its driver or the operating system failed.
class SPORKLE_API DeviceError : public Error {
 public:
  using Error::Error;
};

class SPORKLE_API OutOfMemoryError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// A stream was cancelled. Its `batch` is the first that was not computed.
class SPORKLE_API CancelledError : public Error {
 public:
  using Error::Error;
};

/// A bug in Sporkle.
class SPORKLE_API InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace sporkle
