#include "os/signals.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>

namespace sporkle::os {
namespace {

constexpr std::array kInterrupts{SIGINT, SIGTERM, SIGHUP};

std::atomic<bool> interrupted = false;

std::atomic<const char*> left_to_do = "";

void note_interrupt(int /*signal*/) {
  interrupted = true;
  for (const char* const text :
       {"\nsporkle: ", left_to_do.load(), "; Ctrl-C again quits at once\n"}) {
    [[maybe_unused]] const auto written = write(STDERR_FILENO, text, std::strlen(text));
  }
}

}  // namespace

struct CatchInterrupt::Previous {
  std::array<struct sigaction, kInterrupts.size()> actions{};
  const char* note = nullptr;
};

CatchInterrupt::CatchInterrupt(const char* note) : previous_(std::make_unique<Previous>()) {
  previous_->note = left_to_do.exchange(note);
  struct sigaction action{};
  action.sa_handler = note_interrupt;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (std::size_t index = 0; index < kInterrupts.size(); ++index) {
    struct sigaction& previous = previous_->actions[index];
    sigaction(kInterrupts[index], nullptr, &previous);
    const bool is_under_nohup = kInterrupts[index] == SIGHUP && previous.sa_handler == SIG_IGN;
    if (!is_under_nohup) sigaction(kInterrupts[index], &action, nullptr);
  }
}

CatchInterrupt::~CatchInterrupt() {
  left_to_do = previous_->note;
  for (std::size_t index = 0; index < kInterrupts.size(); ++index)
    sigaction(kInterrupts[index], &previous_->actions[index], nullptr);
}

bool CatchInterrupt::was_caught() {
  return interrupted;
}

void survive_file_size_limit() {
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
}

}  // namespace sporkle::os
