// The devices that tests run on. A backend that was built and has no device fails its tests.
#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <vector>

#include "runtime/device.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::testing {

struct TestDevice {
  std::string label;
  std::string name;
  std::vector<std::string> disable;

  friend std::ostream& operator<<(std::ostream& stream, const TestDevice& device) {
    return stream << device.label;
  }
};

/// Each instruction set that this CPU has, and each GPU backend both as it is and cut down to the
/// baseline, with every optional feature off.
std::vector<TestDevice> test_devices();

class DeviceTest : public ::testing::TestWithParam<TestDevice> {
 protected:
  // An odd number of threads, so that work does not divide evenly among them.
  Device device_ = Context({.threads = 3, .disable = GetParam().disable}).device(GetParam().name);
  hal::Runtime& runtime_ = detail::runtime_of(device_);
  ThreadPool& threads_ = detail::Access::state(device_).host_threads();
};

#define SPORKLE_ON_EVERY_DEVICE(Suite)                                                       \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(::sporkle::testing::test_devices()), \
                           ::testing::PrintToStringParamName())

}  // namespace sporkle::testing
