#include "cli/npz.hpp"

#include <fmt/format.h>
#include <zip.h>

#include <deque>
#include <memory>

#include "sporkle/error.hpp"
#include "sporkle/io.hpp"

namespace sporkle::cli {
namespace {

constexpr std::string_view kMemberSuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const std::string& path) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  throw InputError(fmt::format("{}: cannot read this .npz file: {}", path, cause));
}

// NOLINTBEGIN(*-nullability.NullablePassedToNonnull): it cannot see through a unique_ptr's test.

// It grows with what is really there, whatever size the archive claims. The end checks the CRC.
std::string read_member(zip_t* archive, zip_uint64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, index, 0),
                                                                zip_fclose);
  if (!file) throw InputError(zip_strerror(archive));
  std::string bytes;
  std::string block(std::size_t{1} << 16, '\0');
  while (const zip_int64_t count = zip_fread(file.get(), block.data(), block.size())) {
    if (count < 0) throw InputError(zip_file_strerror(file.get()));
    bytes.append(block, 0, static_cast<std::size_t>(count));
  }
  return bytes;
}

void require_zipped(bool succeeded) {
  if (!succeeded) throw DeviceError("cannot put the .npz file together");
}

// libzip builds the archive in `buffer`.
void zip_into(zip_source_t* buffer, const std::vector<std::pair<std::string, ArrayView>>& arrays) {
  std::deque<std::string> members;
  Archive archive(zip_open_from_source(buffer, ZIP_TRUNCATE, nullptr), zip_discard);
  require_zipped(archive != nullptr);
  zip_source_keep(buffer);
  for (const auto& [name, values] : arrays) {
    const std::string& bytes = members.emplace_back(encode_array(values));
    zip_source_t* const source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const std::string member = name + std::string(kMemberSuffix);
    const zip_int64_t index = zip_file_add(archive.get(), member.c_str(), source, 0);
    if (index < 0) {
      zip_source_free(source);
      throw InputError(
          fmt::format("a .npz file cannot hold '{}': {}", name, zip_strerror(archive.get())));
    }
    zip_set_file_compression(archive.get(), static_cast<zip_uint64_t>(index), ZIP_CM_STORE, 0);
  }
  require_zipped(zip_close(archive.get()) == 0);
  [[maybe_unused]] const zip_t* const closed = archive.release();
}

}  // namespace

std::vector<std::pair<std::string, Array>> load_npz(const std::string& path) {
  const Archive archive = open_archive(path);
  std::vector<std::pair<std::string, Array>> arrays;
  const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(archive.get(), 0));
  for (zip_uint64_t index = 0; index < count; ++index) {
    const char* const member = zip_get_name(archive.get(), index, 0);
    std::string name = member != nullptr ? member : "";
    if (name.ends_with(kMemberSuffix)) name.resize(name.size() - kMemberSuffix.size());
    try {
      arrays.emplace_back(name, decode_array(read_member(archive.get(), index)));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: '{}': {}", path, name, error.what()));
    }
  }
  return arrays;
}

void save_npz(const std::string& path,
              const std::vector<std::pair<std::string, ArrayView>>& arrays) {
  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> buffer(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  require_zipped(buffer != nullptr);
  zip_into(buffer.get(), arrays);
  zip_stat_t status{};
  require_zipped(zip_source_stat(buffer.get(), &status) == 0 && zip_source_open(buffer.get()) == 0);
  std::string bytes(status.size, '\0');
  require_zipped(zip_source_read(buffer.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  save_bytes(path, bytes);
}

// NOLINTEND(*-nullability.NullablePassedToNonnull)

}  // namespace sporkle::cli
