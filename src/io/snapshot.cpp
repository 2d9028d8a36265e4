#include "io/snapshot.hpp"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "core/error.hpp"
#include "core/math.hpp"

namespace sporkle::io {
namespace {

// Descriptors are scarce, and a model may have a file for each tensor.
constexpr std::uint64_t kLeastBytesKeptOpen = 4 * kMiB;
constexpr int kMostKeptOpen = 128;

std::atomic<int> kept_open = 0;

}  // namespace

Snapshot::Snapshot(std::filesystem::path path, std::uint64_t most_bytes) : path_(std::move(path)) {
  io::about(path_, [&] {
    file_ = std::make_unique<InputFile>(path_);
    file_->require_at_most(most_bytes);
  });
  size_ = file_->size();
  if (size_ >= kLeastBytesKeptOpen && kept_open < kMostKeptOpen) {
    lease_ = os::ReadLease::take(file_->stream(), [this](const os::ReadLease::Release& release) {
      try {
        copy_to_memory(release);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a later read reports it.
      }
    });
    if (!looks_unchanged()) lease_.reset();  // It was written before the lease began.
    if (lease_ || file_->status().is_read_only || !os::may_write(path_)) {
      ++kept_open;
      return;
    }
  }
  copy_to_memory();
  file_.reset();
}

Snapshot::Snapshot(std::string contents)
    : size_(contents.size()), copy_(std::move(contents)), is_copied_(true) {}

Snapshot::~Snapshot() {
  if (file_) --kept_open;
}

bool Snapshot::looks_unchanged() const {
  const std::optional<os::FileStatus> now = os::status_of(file_->stream());
  return now && now->bytes == size_ && now->modified == file_->status().modified;
}

void Snapshot::refuse() const {
  fail("{}: the file has changed since it was loaded; load it again", path_.string());
}

void Snapshot::copy_to_memory(const os::ReadLease::Release& release) {
  std::string text(size_, '\0');
  if (!read_file(0, std::as_writable_bytes(std::span(text)))) refuse();
  // A file's times can be set under a lease, so they count only where that has run out.
  if (!(release && release()) && !looks_unchanged()) refuse();
  copy_ = std::move(text);
  is_copied_ = true;
}

bool Snapshot::read_file(std::uint64_t position, std::span<std::byte> bytes) const {
  const std::optional<std::size_t> count = os::read_at(file_->stream(), position, bytes);
  if (!count) fail<DeviceError>("{}: cannot read it: {}", path_.string(), os::last_error());
  return *count == bytes.size();
}

void Snapshot::read(std::uint64_t position, std::span<std::byte> bytes) const {
  ensure(position <= size_ && bytes.size() <= size_ - position, "a read stays within its file");
  const bool is_intact = !is_copied_ && read_file(position, bytes) &&
                         ((lease_ && lease_->is_held()) || looks_unchanged());
  // A writer may have come during the read, and then the copy is made first.
  if (!is_intact && !is_copied_ && lease_) os::ReadLease::answer_writers();
  if (!is_copied_) {
    if (!is_intact) refuse();
    return;
  }
  std::ranges::copy(std::as_bytes(std::span(copy_)).subspan(position, bytes.size()), bytes.begin());
}

std::string Snapshot::contents() const {
  std::string text(size_, '\0');
  read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace sporkle::io
