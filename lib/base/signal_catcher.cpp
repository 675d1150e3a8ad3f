#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <thread>

#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/base/signal_catcher.hpp>

namespace cordma::detail {

// What a handler may touch.
struct signal_catcher::slot {
  std::atomic<std::uint64_t> wanted = 0, caught = 0;
  std::atomic<int> event = -1;
  std::atomic<int> running_handlers = 0;
};

constinit signal_catcher::slot signal_catcher::slots[most_at_once];

namespace {

constexpr int highest_signal = 64;

struct replaced_action {
  int catchers = 0;
  struct sigaction before{};
};
constinit std::array<replaced_action, highest_signal + 1> replaced_actions;
constinit process_mutex catchers_mutex;  // guards those, and which slots are taken

}  // namespace

// A fault would only recur when its handler returned.
bool signal_catcher::can_catch(int number) {
  constexpr std::array never_caught{SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  struct sigaction present{};
  return number >= 1 && number <= highest_signal && ::sigaction(number, nullptr, &present) == 0 &&
         std::ranges::count(never_caught, number) == 0;
}

void signal_catcher::on_signal(int number) {
  const int interrupted_errno = errno;
  for (slot& each : slots) {
    ++each.running_handlers;
    if ((each.wanted & bit_of(number)) != 0) {
      each.caught |= bit_of(number);
      ::eventfd_write(each.event, 1);
    }
    --each.running_handlers;
  }
  errno = interrupted_errno;
}

// The parent's catchers are never destroyed in a child, as their reactors do not run there.
void signal_catcher::forget_parent() {
  for (int number = 1; number <= highest_signal; ++number) {
    if (std::exchange(replaced_actions[number].catchers, 0) != 0) {
      ::sigaction(number, &replaced_actions[number].before, nullptr);
    }
  }
  for (slot& each : slots) {
    each.wanted = 0;
    each.running_handlers = 0;
  }
}

std::unique_ptr<signal_catcher> signal_catcher::open(std::uint64_t signals) {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  ::pthread_once(&once, [] { ::pthread_atfork(nullptr, nullptr, forget_parent); });
  auto event = file_descriptor::opened_by([] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
  if (!event) return nullptr;
  const std::lock_guard lock(catchers_mutex);
  slot* const place = std::ranges::find_if(slots, [](const slot& each) { return each.event < 0; });
  if (place == std::end(slots)) return errno = ENOSPC, nullptr;
  place->event = event.get();
  place->caught = 0;
  place->wanted = signals;
  struct sigaction ours{};
  ours.sa_handler = on_signal;
  ours.sa_flags = SA_RESTART;
  for (int number = 1; number <= highest_signal; ++number) {
    if ((signals & bit_of(number)) != 0 && replaced_actions[number].catchers++ == 0) {
      ::sigaction(number, &ours, &replaced_actions[number].before);
    }
  }
  return std::unique_ptr<signal_catcher>(new signal_catcher(*place, std::move(event)));
}

signal_catcher::~signal_catcher() {
  const std::lock_guard lock(catchers_mutex);
  for (int number = 1; number <= highest_signal; ++number) {
    if ((slot_.wanted & bit_of(number)) != 0 && --replaced_actions[number].catchers == 0) {
      ::sigaction(number, &replaced_actions[number].before, nullptr);
    }
  }
  slot_.wanted = 0;
  // A handler on another thread may be about to write to the descriptor.
  while (slot_.running_handlers != 0) std::this_thread::yield();
  slot_.event = -1;
}

std::uint64_t signal_catcher::take() {
  eventfd_t ignored = 0;
  ::eventfd_read(event_.get(), &ignored);
  return slot_.caught.exchange(0);
}

}  // namespace cordma::detail
