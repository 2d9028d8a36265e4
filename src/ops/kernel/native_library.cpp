#include "ops/kernel/native_library.hpp"

#include "core/error.hpp"
#include "core/math.hpp"
#include "device/toolchain.hpp"
#include "os/library.hpp"

namespace sporkle::kernel {
namespace {

// Not -march=native: machines with other processors may share the cache.
std::string flags_for(hal::Simd simd, std::size_t code_bytes) {
  std::string flags =
      "-O3 -funroll-loops -fwrapv -shared -fPIC -fvisibility=hidden -fno-math-errno "
      "-fno-trapping-math "
      "-ffp-contract=fast "
      "-fopenmp-simd -w";
  if (simd >= hal::Simd::avx2) flags += " -mavx2 -mfma -mf16c -mbmi2 -mpopcnt";
  // Wider vectors would straddle a cache line at almost every access of a stencil.
  if (simd >= hal::Simd::avx512)
    flags += " -mavx512f -mavx512vl -mavx512dq -mavx512bw -mprefer-vector-width=256";
  // GCC would hoist thousands of constants, and take quadratic time to find them registers.
  constexpr std::size_t kLongCode = 128 * kKiB;
  if (code_bytes > kLongCode) flags += " -fno-gcse";
  return flags;
}

}  // namespace

NativeLibrary::NativeLibrary(const std::string& code, const hal::Capabilities& device,
                             hal::DiskCache& cache) {
  constexpr auto kSection = hal::DiskCache::Section::native;
  const std::string flags = flags_for(device.simd, code.size());
  const std::string key = fmt::format("{} {} {}", os::binary_interface(), flags, hal::digest(code));
  // It is loaded from memory, so that what runs is what was checksummed.
  std::string reason;
  if (const auto cached = cache.load(kSection, key)) library_ = os::load_library(*cached, reason);
  // What another machine left in a shared cache may need a library that this one lacks.
  if (library_) return;
  const std::string binary =
      hal::run_compiler({.title = "the C compiler",
                         .need = "a kernel needs a C compiler on the CPU",
                         .command = device.c_compiler,
                         .flags = flags,
                         .libraries = "-lm",
                         .extension = ".c",
                         .remedy = "install gcc or clang, or name one in SPORKLE_CC"},
                        code);
  cache.store(kSection, key, binary);
  library_ = os::load_library(binary, reason);
  if (!library_) fail<DeviceError>("cannot load a compiled kernel: {}", reason);
}

void* NativeLibrary::symbol(const std::string& name) const {
  void* const address = os::find_symbol(library_.get(), name.c_str());
  if (address == nullptr) fail<DeviceError>("the compiled kernel lacks {}", name);
  return address;
}

}  // namespace sporkle::kernel
