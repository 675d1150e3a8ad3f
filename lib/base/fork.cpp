#include <pthread.h>

#include <mutex>

#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/base/private_descriptor.hpp>

namespace cordma::detail {

unsigned process_mark::forks_so_far = 0;

struct fork_handlers {
  static fork_handlers& instance() {
    static auto* const only = new fork_handlers;  // Connections may outlive static objects.
    return *only;
  }

  static void before() { instance().mutex.lock(); }
  static void in_parent() { instance().mutex.unlock(); }
  // The descriptor numbers stay in use, because their owners may still close them.
  static void in_child() {
    ++process_mark::forks_so_far;
    const file_descriptor dead(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    for (const kept_from_children& each : instance().kept) ::dup3(dead.get(), each.fd_, O_CLOEXEC);
    instance().kept.clear();  // The child may reuse them, and fork again.
    instance().mutex.unlock();
  }

  std::mutex mutex;
  list<kept_from_children, kept_from_children> kept;
};

namespace {

[[maybe_unused]] const int registered =
    ::pthread_atfork(fork_handlers::before, fork_handlers::in_parent, fork_handlers::in_child);

}  // namespace

kept_from_children::kept_from_children(int fd) : fd_(fd) {
  const std::lock_guard lock(fork_handlers::instance().mutex);
  fork_handlers::instance().kept.push_back(*this);
}

kept_from_children::~kept_from_children() {
  const std::lock_guard lock(fork_handlers::instance().mutex);
  unlink();
}

}  // namespace cordma::detail
