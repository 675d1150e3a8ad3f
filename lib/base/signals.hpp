// Scoped guards that keep the program's signals apart from the library's threads and from
// libfabric.
#pragma once

#include <pthread.h>

#include <array>
#include <csignal>

#include <cordma/lib/base/immovable.hpp>

namespace cordma::detail {

// Blocks signals on this thread while it lives. A thread started meanwhile inherits the mask, and
// so never runs without it.
class signals_blocked : immovable {
 public:
  signals_blocked() {
    sigset_t most;
    ::sigfillset(&most);
    // A thread raises these itself. Blocking them would bypass crash handlers and profilers.
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) {
      ::sigdelset(&most, own);
    }
    ::pthread_sigmask(SIG_BLOCK, &most, &before_);
  }
  ~signals_blocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

// On destruction, restores each signal handler that was replaced during its life.
class handlers_restored : immovable {
 public:
  handlers_restored() {
    for (int number = 1; number < NSIG; ++number) ::sigaction(number, nullptr, &before_[number]);
  }
  ~handlers_restored() {
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction now{};
      ::sigaction(number, nullptr, &now);
      if (now.sa_handler != before_[number].sa_handler) {
        ::sigaction(number, &before_[number], nullptr);
      }
    }
  }

 private:
  std::array<struct sigaction, NSIG> before_{};
};

}  // namespace cordma::detail
