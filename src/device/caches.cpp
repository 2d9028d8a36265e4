#include "device/caches.hpp"

#include <utility>

namespace sporkle::hal {

void Caches::release() {
  // Releasing one cache may destroy others, so this works on a copy of the list.
  std::unique_lock lock(mutex_);
  const Entries entries = entries_;
  lock.unlock();
  for (const std::shared_ptr<Entry>& entry : entries) {
    const std::scoped_lock running(entry->mutex);
    if (entry->release) entry->release();
  }
}

Reclaimer::Reclaimer(Caches& caches, std::function<void()> release) : caches_(caches) {
  const auto entry = std::make_shared<Caches::Entry>();
  entry->release = std::move(release);
  const std::scoped_lock lock(caches_.mutex_);
  entry_ = caches_.entries_.insert(caches_.entries_.end(), entry);
}

Reclaimer::~Reclaimer() {
  {
    Caches::Entry& entry = **entry_;
    const std::scoped_lock running(entry.mutex);
    entry.release = nullptr;
  }
  const std::scoped_lock lock(caches_.mutex_);
  caches_.entries_.erase(entry_);
}

}  // namespace sporkle::hal
