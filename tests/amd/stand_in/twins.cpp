#include "amd/stand_in/twins.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "amd/stand_in/workgroup.hpp"

namespace stand_in {
namespace {

struct KernelArguments {
  std::array<Address, 8> buffers;
  std::array<std::uint32_t, 14> scalars;
};

// As in host_builtins.inc.
struct HostBuiltins {
  unsigned thread;
  unsigned group;
  void (*barrier)();
};

template <class Entry>
Entry entry_of(const std::string& file, std::uint64_t table, std::uint64_t index = 0) {
  Entry entry{};
  std::memcpy(&entry, &file.at(table + (index * sizeof entry)), sizeof entry);
  return entry;
}

// Its address, and where it is in the file.
std::pair<std::uint64_t, std::uint64_t> exported(const std::string& file, std::string_view name) {
  const auto header = entry_of<Elf64_Ehdr>(file, 0);
  const auto section = [&](unsigned n) { return entry_of<Elf64_Shdr>(file, header.e_shoff, n); };
  for (unsigned number = 0; number < header.e_shnum; ++number) {
    const Elf64_Shdr table = section(number);
    if (table.sh_type != SHT_DYNSYM) continue;
    for (std::uint64_t index = 0; index < table.sh_size / sizeof(Elf64_Sym); ++index) {
      const auto symbol = entry_of<Elf64_Sym>(file, table.sh_offset, index);
      if (name != &file.at(section(table.sh_link).sh_offset + symbol.st_name)) continue;
      const Elf64_Shdr home = section(symbol.st_shndx);
      return {symbol.st_value, symbol.st_value - home.sh_addr + home.sh_offset};
    }
  }
  throw Violation(fmt::format("a code object lacks {}", name));
}

}  // namespace

Twin::Twin(const std::filesystem::path& code_object)
    : library_(dlopen(std::filesystem::path(code_object).replace_extension("so").c_str(), RTLD_NOW),
               dlclose) {
  require(library_ != nullptr, "the twin of {} cannot be loaded", code_object.string());
  std::string file(file_size(code_object), '\0');
  std::ifstream(code_object, std::ios::binary).read(file.data(), std::ssize(file));
  const auto header = entry_of<Elf64_Ehdr>(file, 0);
  for (unsigned index = 0; index < header.e_phnum; ++index) {
    const auto segment = entry_of<Elf64_Phdr>(file, header.e_phoff, index);
    if (segment.p_type == PT_LOAD)
      segments_[segment.p_vaddr] = file.substr(segment.p_offset, segment.p_filesz);
  }
  entry_ = exported(file, "kernel").first;
  descriptor_ = entry_of<decltype(descriptor_)>(file, exported(file, "kernel.kd").second);
}

bool Twin::is_loaded(Memory& memory, Address entry) const {
  return std::ranges::all_of(segments_, [&](const auto& segment) {
    const auto& [address, bytes] = segment;
    const Address loaded = entry - entry_ + address;
    return memory.find(loaded, bytes.size()) != nullptr &&
           std::memcmp(memory.at(loaded, bytes.size()), bytes.data(), bytes.size()) == 0;
  });
}

void Twin::run(Memory& memory, Address arguments, std::uint32_t groups,
               std::uint32_t threads) const {
  const std::uint32_t compiled_for = *static_cast<std::uint32_t*>(dlsym(library_.get(), "threads"));
  require(threads == compiled_for, "a kernel for {} threads gets {}", compiled_for, threads);
  require(arguments % 16 == 0, "a kernel's arguments are not aligned");
  KernelArguments values{};
  std::memcpy(&values, memory.at(arguments, descriptor_[2]),
              std::min<std::size_t>(sizeof values, descriptor_[2]));
  for (Address& buffer : values.buffers)
    if (buffer != 0) buffer = reinterpret_cast<Address>(memory.at(buffer, 1));

  auto* const kernel = reinterpret_cast<void (*)(KernelArguments)>(dlsym(library_.get(), "kernel"));
  auto& host = *static_cast<HostBuiltins*>(dlsym(library_.get(), "host"));
  host.barrier = Workgroup::barrier;
  Workgroup workgroup(threads, host.thread, [&] { kernel(values); });
  // Backwards, since a card promises no order.
  for (host.group = groups; host.group-- > 0;) workgroup.run();
}

const Twin& Twins::at(Memory& memory, Address entry) {
  memory.at(entry, 1);
  require(memory.find(entry)->has(KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE), "code is not executable");
  for (const auto& [path, twin] : twins_)
    if (twin.is_loaded(memory, entry)) return twin;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder_)) {
    if (path.extension() != ".co") continue;
    const Twin& twin = twins_.try_emplace(path, path).first->second;
    if (twin.is_loaded(memory, entry)) return twin;
  }
  throw Violation(fmt::format("no kernel's entry is at {:#x}", entry));
}

}  // namespace stand_in
