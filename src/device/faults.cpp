#include "device/faults.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "device/runtime.hpp"
#include "sporkle/error.hpp"

namespace sporkle::hal {

void Faults::watch(const std::shared_ptr<const FaultRecord>& record) {
  constexpr std::size_t kMostWatched = 64;  // Each holds on to its buffer.
  const std::scoped_lock lock(mutex_);
  has_news_ = true;
  if (std::ranges::count(watched_, record) == 0) watched_.push_back(record);
  if (watched_.size() > kMostWatched) read_watched();
}

void Faults::report() {
  if (!has_news_) return;
  const std::scoped_lock lock(mutex_);
  read_watched();
  has_news_ = false;
  if (first_) std::rethrow_exception(std::exchange(first_, nullptr));
}

void Faults::require_none(const FaultRecord& record) {
  const std::vector<std::uint32_t> zeros(record.words);
  std::vector<std::uint32_t> words(record.words);
  runtime_.read(*record.buffer, words.data(), record.bytes());
  if (words == zeros) return;
  runtime_.write(*record.buffer, {zeros, {std::ssize(zeros)}}, DType::uint32);
  record.raise(words);
}

void Faults::read_watched() {
  for (; !watched_.empty(); watched_.pop_front()) {
    try {
      require_none(*watched_.front());
    } catch (const InputError&) {
      if (!first_) first_ = std::current_exception();
    }
  }
}

}  // namespace sporkle::hal
