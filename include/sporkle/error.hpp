// Every exception that Sporkle throws, apart from std::bad_alloc, is one of these.
#pragma once

#include <stdexcept>

namespace sporkle {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The request breaks a rule. The message gives the operation, the rule and the values received.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The request was valid, but the device, its driver or the operating system failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

class OutOfMemoryError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// A bug in Sporkle.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace sporkle
