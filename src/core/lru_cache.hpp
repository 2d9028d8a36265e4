#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace sporkle {

/// Keeps the most recently used values. A linear search, for small capacities: a repeated key is
/// found by the first comparison. Not thread-safe.
template <class Key, class Value>
class LruCache {
 public:
  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  /// Null if absent. Valid until the next call.
  Value* find(const Key& key) {
    const auto found = std::ranges::find(entries_, key, &Entry::first);
    if (found == entries_.end()) return nullptr;
    std::rotate(entries_.begin(), found, found + 1);
    return &entries_.front().second;
  }

  Value& insert(const Key& key, Value value) {
    if (entries_.size() == capacity_) entries_.pop_back();
    return entries_.emplace(entries_.begin(), key, std::move(value))->second;
  }

  template <class Make>
  Value& find_or_make(const Key& key, Make make) {
    return find(key) != nullptr ? entries_.front().second : insert(key, make());
  }

  void erase(const Key& key) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.first == key; });
  }

  template <class Predicate>
  void erase_if(Predicate is_unwanted) {
    std::erase_if(entries_, [&](const Entry& entry) { return is_unwanted(entry.second); });
  }

 private:
  using Entry = std::pair<Key, Value>;

  std::size_t capacity_;
  std::vector<Entry> entries_;
};

}  // namespace sporkle
