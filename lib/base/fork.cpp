#include <pthread.h>

#include <atomic>

#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/base/gate.hpp>
#include <cordma/lib/base/private_descriptor.hpp>
#include <cordma/lib/base/process_mutex.hpp>

namespace cordma::detail {
namespace {

// One gate for all locks, so that a fork need not know the order in which they are taken.
constinit gate fork_gate;
constinit std::atomic<unsigned> fork_count = 0;
constinit thread_local unsigned fork_delays = 0;
constinit process_wide<list<kept_from_children, kept_from_children>> kept_descriptors;

}  // namespace

unsigned process_mark::forks_so_far = 0;

unsigned forks_begun() { return fork_count; }

// The forking thread counts as inside meanwhile, so that other fork handlers may use cordma.
struct fork_handlers {
  static void before() {
    fork_gate.close(fork_delays++ != 0);
    ++fork_count;
  }
  static void in_parent() {
    --fork_delays;
    fork_gate.open();
  }
  static void in_child() {
    ++process_mark::forks_so_far;
    fork_gate.reset(--fork_delays != 0);
    replace_kept_descriptors();
  }

  // The descriptor numbers stay in use, because their owners may still close them.
  static void replace_kept_descriptors() {
    const auto kept = kept_descriptors.lock();
    if (kept->empty()) return;
    const file_descriptor dead(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    for (const kept_from_children& each : *kept) ::dup3(dead.get(), each.fd_, O_CLOEXEC);
    kept->clear();  // The child may reuse them, and fork again.
  }
};

namespace {

// It runs before the program's static constructors, which may use cordma and fork.
[[gnu::constructor(101)]] void register_fork_handlers() {
  kept_descriptors.lock();  // This makes the list, so that a child's handler allocates nothing.
  ::pthread_atfork(fork_handlers::before, fork_handlers::in_parent, fork_handlers::in_child);
}

}  // namespace

void forks_delayed::begin() {
  if (fork_delays++ == 0) fork_gate.enter();
}

void forks_delayed::end() {
  if (--fork_delays == 0) fork_gate.leave();
}

kept_from_children::kept_from_children(int fd) : fd_(fd) {
  kept_descriptors.lock()->push_back(*this);
}

kept_from_children::~kept_from_children() {
  const auto kept = kept_descriptors.lock();
  unlink();
}

}  // namespace cordma::detail
