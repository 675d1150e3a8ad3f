#include <pthread.h>

#include <csignal>
#include <system_error>
#include <utility>

#include <cordma/coro/core/background_thread.hpp>
#include <cordma/lib/base/pinned.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

// A new thread inherits the mask, and so is never without it.
class signals_blocked : pinned {
 public:
  signals_blocked() {
    sigset_t most;
    ::sigfillset(&most);
    // A thread causes these itself; blocked, they would pass by crash handlers and profilers.
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF}) {
      ::sigdelset(&most, own);
    }
    ::pthread_sigmask(SIG_BLOCK, &most, &before_);
  }
  ~signals_blocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace

result<std::thread> start_background_thread(const char* purpose, std::function<void()> body) {
  const signals_blocked meanwhile;
  try {
    return std::thread(std::move(body));
  } catch (const std::system_error& refusal) {
    // Tagged, since a std::thread can be built from anything.
    return {boost::system::in_place_error,
            from_errno(text("starting a thread for ", purpose), refusal.code().value())};
  }
}

}  // namespace cordma::detail
