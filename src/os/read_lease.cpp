#include "os/read_lease.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <future>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace sporkle::os {
namespace {

// Elsewhere Linux may grant a lease, and never hear of another machine's writes.
bool is_on_local_file_system(int descriptor) {
  constexpr std::uint32_t kZfs = 0x2fc12fc1;
  constexpr std::uint32_t kXfs = 0x58465342;
  constexpr std::uint32_t kLocal[] = {
      EXT4_SUPER_MAGIC,      BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, kXfs, kZfs,
      OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC};
  struct statfs system{};
  return fstatfs(descriptor, &system) == 0 &&
         std::ranges::count(kLocal, static_cast<std::uint32_t>(system.f_type)) > 0;
}

}  // namespace

// Linux announces a writer with a signal. It is sent to one thread that does nothing but wait for
// it, so the program's own threads and signal handlers are left alone.
class ReadLease::Watcher {
 public:
  // It is never destroyed, since its thread outlives the statics.
  static Watcher& instance() {
    static auto* const watcher = new Watcher;
    return *watcher;
  }

  bool add(ReadLease& lease) {
    const std::scoped_lock lock(mutex_);
    if (thread_ == 0) thread_ = start();
    const f_owner_ex owner{.type = F_OWNER_TID, .pid = thread_};
    leases_.push_back(&lease);
    if (thread_ != 0 && fcntl(lease.descriptor_, F_SETOWN_EX, &owner) == 0 &&
        fcntl(lease.descriptor_, F_SETSIG, kSignal) == 0 &&
        fcntl(lease.descriptor_, F_SETLEASE, F_RDLCK) == 0)
      return true;
    leases_.pop_back();
    return false;
  }

  void remove(ReadLease& lease) {
    const std::scoped_lock lock(mutex_);
    if (std::erase(leases_, &lease) > 0) fcntl(lease.descriptor_, F_SETLEASE, F_UNLCK);
  }

  // Signals that come together count as one, so every lease is looked at.
  void answer_writers() {
    const std::scoped_lock lock(mutex_);
    std::erase_if(leases_, [](const ReadLease* lease) {
      if (lease->is_held()) return false;
      const auto release = [&] { return fcntl(lease->descriptor_, F_SETLEASE, F_UNLCK) == 0; };
      lease->before_change_(release);
      release();
      return true;
    });
  }

 private:
  static constexpr int kSignal = SIGURG;  // It is ignored by default, unlike SIGIO.

  Watcher() {
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] { instance().restart_in_child(); });
  }

  // A child that outlived its parent would keep the leases alive, with nobody to answer a writer.
  void restart_in_child() {
    for (ReadLease* const lease : leases_) close(std::exchange(lease->descriptor_, -1));
    leases_.clear();
    thread_ = 0;
    mutex_.unlock();
  }

  // Gives the thread's id, or zero if the process may have no more threads.
  pid_t start() try {
    std::promise<pid_t> started;
    std::future<pid_t> id = started.get_future();
    std::thread([this, own = std::move(started)]() mutable {
      sigset_t signals;
      sigfillset(&signals);
      pthread_sigmask(SIG_BLOCK, &signals, nullptr);
      own.set_value(gettid());
      sigemptyset(&signals);
      sigaddset(&signals, kSignal);
      while (true) {
        sigwaitinfo(&signals, nullptr);
        answer_writers();
      }
    }).detach();
    return id.get();
  } catch (const std::system_error&) {
    return 0;
  }

  std::mutex mutex_;
  std::vector<ReadLease*> leases_;
  pid_t thread_ = 0;
};

std::unique_ptr<ReadLease> ReadLease::take(std::FILE* file, Notice before_change) {
  if (!is_on_local_file_system(fileno(file))) return nullptr;
  std::unique_ptr<ReadLease> lease(new ReadLease);
  lease->before_change_ = std::move(before_change);
  // The file is opened anew, so that a forked child can let go of the lease and still read.
  lease->descriptor_ =
      open(fmt::format("/proc/self/fd/{}", fileno(file)).c_str(), O_RDONLY | O_CLOEXEC);
  if (lease->descriptor_ < 0 || !Watcher::instance().add(*lease)) return nullptr;
  return lease;
}

ReadLease::~ReadLease() {
  if (descriptor_ < 0) return;
  Watcher::instance().remove(*this);
  close(descriptor_);
}

void ReadLease::answer_writers() {
  Watcher::instance().answer_writers();
}

bool ReadLease::is_held() const {
  return fcntl(descriptor_, F_GETLEASE) == F_RDLCK;
}

}  // namespace sporkle::os
