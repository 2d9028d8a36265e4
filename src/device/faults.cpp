#include "device/faults.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "device/runtime.hpp"

namespace sporkle::hal {
namespace {

constexpr std::size_t kLogWords = 512;
constexpr std::size_t kWordBytes = sizeof(std::uint32_t);

}  // namespace

Faults::Watched* Faults::holder_of(const FaultRecord& record) {
  const auto found = std::ranges::find_if(
      watched_, [&](const Watched& each) { return each.record.get() == &record && !each.word; });
  return found != watched_.end() ? &*found : nullptr;
}

void Faults::make_way(const FaultRecord& record, const Outputs& outputs) {
  const auto is_same = [](const Output& a, const Output& b) {
    return !a.owner_before(b) && !b.owner_before(a);
  };
  const std::scoped_lock lock(mutex_);
  Watched* const earlier = holder_of(record);
  if (earlier == nullptr || std::ranges::equal(earlier->outputs, outputs, is_same)) return;
  if (logged_words_ + record.words > kLogWords) {
    read_watched();
    return;
  }
  move_to_log(record);
  earlier->word = std::exchange(logged_words_, logged_words_ + record.words);
}

// The log is followed by as many zeros, to clear records with.
void Faults::move_to_log(const FaultRecord& record) {
  constexpr std::size_t kMostMoves = 256;
  if (!log_) {
    const std::vector<std::uint32_t> zeros(2 * kLogWords);
    Lease log =
        runtime_.allocate(zeros.size() * kWordBytes, "a log of failed checks", Lifetime::lasting);
    runtime_.write(*log, {zeros, {std::ssize(zeros)}}, DType::uint32);
    log_ = std::move(log);
  }
  if (moves_.size() > kMostMoves) moves_.clear();
  const Buffer* const words = record.buffer.get();
  std::unique_ptr<Replay>& move = moves_[{words->id(), record.words, logged_words_}];
  if (!move) {
    CommandList commands = runtime_.command_list();
    commands.add(Copy{words, 0, log_.get(), logged_words_ * kWordBytes, record.bytes()});
    commands.add(Copy{log_.get(), kLogWords * kWordBytes, words, 0, record.bytes()});
    move = runtime_.record(commands);
  }
  move->submit();
}

void Faults::watch(const std::shared_ptr<const FaultRecord>& record, const Outputs& outputs) {
  constexpr int kMostHolders = 64;  // Each holds on to its buffer.
  const std::scoped_lock lock(mutex_);
  has_news_ = true;
  if (holder_of(*record) == nullptr) watched_.push_back({record, outputs});
  const auto is_holder = [](const Watched& each) { return !each.word; };
  if (std::ranges::count_if(watched_, is_holder) > kMostHolders) read_watched();
}

void Faults::renew(const Output& output) {
  if (!has_news_) return;
  const std::scoped_lock lock(mutex_);
  const auto found = incomplete_.find(output);
  if (found != incomplete_.end() && found->second->was_thrown) incomplete_.erase(found);
}

void Faults::report(const std::shared_ptr<const Buffer>& output) {
  if (!has_news_) return;
  const std::scoped_lock lock(mutex_);
  read_watched();
  std::shared_ptr<Fault> fault = std::exchange(first_, nullptr);
  const auto own = incomplete_.find(output);
  const bool is_own = own != incomplete_.end();
  if (is_own) fault = own->second;
  if (is_own && !fault->spoils_outputs) incomplete_.erase(own);
  std::erase_if(incomplete_, [](const auto& entry) { return entry.first.expired(); });
  has_news_ = !incomplete_.empty();
  if (!fault) return;
  fault->was_thrown = true;
  try {
    std::rethrow_exception(fault->error);
  } catch (const InputError& error) {
    if (!fault->spoils_outputs) throw;
    rethrow_about(error, is_own ? "the call that gave this tensor failed"
                                : "an earlier call of a model on this device failed");
  }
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
  std::vector<std::uint32_t> logged(logged_words_);
  if (log_) runtime_.read(*log_, logged.data(), logged.size() * kWordBytes);
  for (; !watched_.empty(); watched_.pop_front()) {
    const Watched& work = watched_.front();
    try {
      if (work.word) {
        work.record->raise(std::span(logged).subspan(*work.word, work.record->words));
      } else {
        require_none(*work.record);
      }
    } catch (const InputError&) {
      const auto fault = std::make_shared<Fault>(
          Fault{.error = std::current_exception(), .spoils_outputs = work.record->spoils_outputs});
      if (!first_) first_ = fault;
      for (const Output& output : work.outputs) {
        if (!output.expired()) incomplete_.try_emplace(output, fault);
      }
    }
  }
  logged_words_ = 0;
}

}  // namespace sporkle::hal
