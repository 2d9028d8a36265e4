#include "ops/kernel/native_library.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>

#include "core/error.hpp"
#include "core/math.hpp"
#include "core/text.hpp"
#include "device/toolchain.hpp"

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
  utsname system{};
  uname(&system);
  std::string runtime(confstr(_CS_GNU_LIBC_VERSION, nullptr, 0), '\0');
  confstr(_CS_GNU_LIBC_VERSION, runtime.data(), runtime.size());
  const std::string key = fmt::format("{} {} {} {}", static_cast<const char*>(system.machine),
                                      runtime.c_str(), flags, hal::digest(code));
  // What another machine left in a shared cache may need a library that this one lacks.
  if (const auto cached = cache.load(kSection, key); cached && load(*cached).empty()) return;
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
  if (const std::string reason = load(binary); !reason.empty())
    fail<DeviceError>("cannot load a compiled kernel: {}", reason);
}

// From memory, so that what runs is what was checksummed, also where files may not be executed.
std::string NativeLibrary::load(std::string_view binary) {
  file_ = memfd_create("sporkle-kernel", MFD_CLOEXEC);
  if (file_ < 0) return errno_text(errno);
  const bool is_written = write(file_, binary.data(), binary.size()) == std::ssize(binary);
  if (is_written)
    handle_ = dlopen(fmt::format("/proc/self/fd/{}", file_).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ != nullptr) return {};
  close(file_);
  return is_written ? dlerror() : "out of memory";
}

NativeLibrary::~NativeLibrary() {
  dlclose(handle_);
  close(file_);
}

void* NativeLibrary::symbol(const std::string& name) const {
  void* const address = dlsym(handle_, name.c_str());
  if (address == nullptr) fail<DeviceError>("the compiled kernel lacks {}", name);
  return address;
}

}  // namespace sporkle::kernel
