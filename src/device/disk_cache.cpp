#include "device/disk_cache.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/names.hpp"
#include "io/file.hpp"
#include "os/file.hpp"

namespace sporkle::hal {
namespace {

namespace fs = std::filesystem;

// An entry is this line, a line with the digest of all that follows, the key, a NUL and the value.
constexpr std::string_view kHeader = "sporkle cache 1\n";
constexpr std::size_t kDigestLength = 32;
constexpr std::uint64_t kMaxEntryBytes = 64 * kMiB;

constexpr std::string_view kSections[] = {"spirv",  "pipelines", "programs", "checks",
                                          "tuning", "probes",    "native"};

// The open file is checked, since its folder may have been swapped. Tuning results are no code and
// cannot be rebuilt, so they are taken with whatever permissions they were stored.
std::optional<DiskCache::Entry> read_entry(const fs::path& path, DiskCache::Section section) try {
  io::InputFile file(path);
  if (section != DiskCache::Section::tuning && !file.status().is_closed_to_others)
    return std::nullopt;
  if (file.size() > kMaxEntryBytes || file.read(kHeader.size()) != kHeader) return std::nullopt;
  const std::string checksum = file.read(kDigestLength + 1);
  const std::string body = file.read(file.remaining());
  const std::size_t end_of_key = body.find('\0');
  if (checksum != digest(body) + '\n' || end_of_key == std::string::npos) return std::nullopt;
  return DiskCache::Entry{body.substr(0, end_of_key), body.substr(end_of_key + 1)};
} catch (const Error&) {
  return std::nullopt;
}

struct File {
  fs::path path;
  std::uint64_t bytes;
  fs::file_time_type last_use;
};

// Entries, and what a killed writer left. Another process may remove any of them meanwhile.
std::vector<File> files_in(const fs::path& folder) {
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator();
       next.increment(error)) {
    const std::string name = next->path().filename().string();
    const bool is_entry = name.size() == kDigestLength &&
                          name.find_first_not_of("0123456789abcdef") == std::string::npos;
    std::error_code gone;
    File file{next->path(), next->file_size(gone), next->last_write_time(gone)};
    if (!gone && (is_entry || name.starts_with(io::OutputFile::kTemporaryPrefix))) {
      files.push_back(std::move(file));
    }
  }
  return files;
}

}  // namespace

std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

DiskCache::DiskCache(fs::path folder, Warn warn, std::uint64_t section_bytes)
    : folder_(std::move(folder)), warn_(std::move(warn)), section_bytes_(section_bytes) {}

fs::path DiskCache::folder_of(Section section) const {
  return folder_.empty() ? folder_ : folder_ / name_of(section, kSections);
}

bool DiskCache::is_private(Section section) {
  const std::optional<os::FileStatus> status = os::status_of(folder_of(section));
  if (!status) return false;
  if (status->is_closed_to_others) return true;
  complain(fmt::format("other users can write to {}", folder_of(section).string()));
  return false;
}

void DiskCache::complain(std::string_view reason) {
  std::call_once(complained_, [&] {
    warn_(
        fmt::format("the cache in '{}' cannot be used ({}), so work will be repeated; set "
                    "SPORKLE_CACHE_DIR to a folder of your own",
                    folder_.string(), reason));
  });
}

std::optional<std::string> DiskCache::load(Section section, std::string_view key) {
  if (!is_private(section)) return std::nullopt;
  const fs::path path = folder_of(section) / digest(key);
  std::optional<Entry> entry = read_entry(path, section);
  if (!entry || entry->key != key) return std::nullopt;
  std::error_code read_only;
  fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
  return std::move(entry->value);
}

bool DiskCache::store(Section section, std::string_view key, std::string_view value) try {
  if (folder_.empty()) {
    if (warn_ && section == Section::tuning) complain("there is no home folder");
    return false;
  }
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) fail("{}", error.message());
  if (!os::make_private_folder(folder_of(section))) fail("{}", os::last_error());
  if (!fs::is_directory(folder_of(section), error))
    fail("{} is not a folder", folder_of(section).string());
  if (!is_private(section)) return false;

  const std::string body = std::string(key) + '\0' + std::string(value);
  const std::string contents = std::string(kHeader) + digest(body) + '\n' + body;
  io::OutputFile file(folder_of(section) / digest(key));
  file.write(contents.data(), contents.size());
  file.commit(io::OutputFile::Worth::rebuildable);

  if (section == Section::tuning) return true;

  // Listing a folder is slow, so it is done at a process's first entry and seldom after.
  std::atomic<std::uint64_t>& credit = bytes_until_trim_.at(static_cast<std::size_t>(section));
  if (const std::uint64_t left = credit; left > contents.size()) {
    credit = left - contents.size();
  } else {
    credit = section_bytes_ / 8;
    trim(section);
  }
  return true;
} catch (const Error& error) {
  complain(error.what());
  return false;
}

void DiskCache::trim(Section section) const {
  std::vector<File> files = files_in(folder_of(section));
  std::ranges::sort(files, std::greater(), &File::last_use);
  std::uint64_t bytes = 0;
  for (const File& file : files) {
    std::error_code gone;
    bytes += file.bytes;
    if (bytes > section_bytes_ - (section_bytes_ / 8)) fs::remove(file.path, gone);
  }
}

std::vector<DiskCache::Entry> DiskCache::entries(Section section) {
  std::vector<Entry> entries;
  std::error_code error;
  if (fs::status(folder_of(section), error).type() == fs::file_type::not_found) return entries;
  if (!is_private(section) || !os::may_list(folder_of(section))) {
    fail<DeviceError>("cannot read the cache in {}", folder_of(section).string());
  }
  int damaged = 0;
  for (const File& file : files_in(folder_of(section))) {
    std::optional<Entry> entry = read_entry(file.path, section);
    if (entry && file.path.filename() == digest(entry->key)) {
      entries.push_back(std::move(*entry));
    } else {
      ++damaged;
    }
  }
  if (damaged > 0)
    warn_(fmt::format("{} damaged entries in {} were passed over", damaged,
                      folder_of(section).string()));
  std::ranges::sort(entries, {}, &Entry::key);
  return entries;
}

CacheInfo DiskCache::info() {
  CacheInfo info{folder_, {}};
  for (const std::string_view name : kSections) {
    CacheInfo::Section& section = info.sections.emplace_back();
    is_private(named<Section>(name, kSections, "section"));  // Warns if it is not.
    section.name = name;
    section.max_bytes = name == name_of(Section::tuning, kSections) ? UINT64_MAX : section_bytes_;
    for (const File& file : files_in(folder_of(named<Section>(name, kSections, "section")))) {
      ++section.entries;
      section.bytes += file.bytes;
    }
  }
  return info;
}

void DiskCache::clear() {
  for (const std::string_view name : kSections) {
    for (const File& file : files_in(folder_of(named<Section>(name, kSections, "section")))) {
      std::error_code error;
      fs::remove(file.path, error);
      if (error) fail<DeviceError>("cannot remove {}: {}", file.path.string(), error.message());
    }
  }
}

}  // namespace sporkle::hal
