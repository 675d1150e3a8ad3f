#include <cassert>

#include <cordma/coro/core/close_driver.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

close_driver::~close_driver() { assert(has_ended() && closers_.empty() && !is_busy_); }

bool close_driver::begin_closing(const error& refusal) {
  if (!lifecycle::begin_closing(refusal)) return false;
  ++scheduler_.closing_connections;
  scheduler_.timers().set_after(time_limit_, limits_.close_timeout);
  set_busy(true);
  return true;
}

bool close_driver::end(const error& cause) {
  if (is_closing()) --scheduler_.closing_connections;
  if (!lifecycle::end(cause)) return false;
  stop_timeout();
  set_busy(false);
  return true;
}

void close_driver::await_end(operation& closer) {
  closers_.push_back(closer);
  if (has_ended()) complete_closers();
}

error close_driver::timeout_error() const {
  return {errc::timed_out, text("the peer did not take all that was sent within close_timeout (",
                                limits_.close_timeout.count(), " ms)")};
}

void close_driver::begin_grace(operation& posted) const {
  if (!posted.has_alarm()) posted.set_alarm(after(clock::now(), limits_.cancel_grace));
}

std::string close_driver::describe_grace() const {
  return text("cancel_grace (", limits_.cancel_grace.count(), " ms)");
}

}  // namespace cordma::detail
