// libFuzzer's entry to the kernel compiler; `make fuzz` runs it.
#include <cstddef>
#include <cstdint>

#include "fuzz/compile_everything.hpp"

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sporkle::testing::compile_everything({reinterpret_cast<const char*>(data), size});
  return 0;
}
