// The reactor seam: all that cordma asks of an event loop.
#pragma once

#include <cstdint>
#include <functional>

#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/error/error.hpp>

namespace cordma::detail {

using watch_id = std::uint64_t;
enum class readiness : bool { readable, writable };

// A backend holds its scheduler's strand, calls `turn` until `ready_to_sleep`, and then sleeps
// until a descriptor is readable, `next_deadline` comes, or `wake` is called.
// All but `run` are called on the strand, though maybe by another thread while the loop sleeps.
class backend : immovable {
 public:
  virtual ~backend() = default;

  // Calls scheduler::on_readable whenever the descriptor is ready in that way, or has failed.
  virtual result<> watch(watch_id id, int fd, readiness wanted) = 0;
  // A hint: that descriptor need only end a sleep, as its source is polled in each turn.
  virtual void watch_only_asleep(watch_id) {}
  virtual void unwatch(watch_id id) = 0;

  // Has another turn taken soon.
  virtual void wake() = 0;

  // Drives the loop on this thread until `finished`, which it asks on the strand after each turn.
  virtual bool can_run() const { return true; }
  virtual void run(const std::function<bool()>& finished) = 0;

  // The last call.
  virtual void close() = 0;

  // Its boost::asio::any_io_executor, if it has one.
  virtual const void* asio_executor() const { return nullptr; }
};

}  // namespace cordma::detail
