#include "sporkle/sequence.hpp"

#include "runtime/sequence.hpp"

namespace sporkle {

Sequence::Sequence(const std::function<void()>& body)
    : state_(make_process_local<detail::SequenceState>(body)) {}

void Sequence::run() const {
  state_->run();
}

}  // namespace sporkle
