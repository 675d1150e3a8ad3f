#include <algorithm>
#include <chrono>

#include <cordma/coro/rpc/server_worker.hpp>

namespace cordma::detail {

server_session::server_session(std::shared_ptr<server_worker> worker, connection fresh,
                               std::shared_ptr<void> seat)
    : rpc_session(std::move(fresh), worker->options().max_message_size),
      worker_(std::move(worker)),
      seat_(std::move(seat)),
      peer_address_(std::make_shared<std::string>(underlying()->traits().peer_address)) {
  watch_for_silence();
}

// A record for an id that is free has crossed that call's answer.
const char* server_session::take(const rpc_record& record) {
  if (record.kind == rpc_kind::call) return take_call(record);
  if (record.kind == rpc_kind::progress) return nullptr;
  if (record.kind == rpc_kind::done) return transfers_.take_done(record);
  server_call* const call = record.id < open_calls_.size() ? open_calls_[record.id] : nullptr;
  if (record.kind == rpc_kind::more) {
    return call == nullptr || call->take_bytes(record.bytes) ? nullptr
                                                             : "a part does not fit its request";
  }
  if (record.kind != rpc_kind::cancel) return "a record is one that only a server sends";
  if (call != nullptr)
    call->abandon(failure_reason::cancelled, {errc::cancelled, "the caller has given up"});
  return nullptr;
}

const char* server_session::take_call(const rpc_record& record) {
  const std::uint64_t size = record.words[rpc_record::request_size];
  const std::uint64_t time_limit = record.words[rpc_record::time_limit];
  if (record.id >= open_calls_.size()) {
    if (record.id >= most_open_calls) return "a call's id is out of range";
    open_calls_.resize(record.id + 1);
  }
  if (open_calls_[record.id] != nullptr) return "a call's id is in use";
  if (size > max_message_size()) return "a request is over max_message_size";
  if (record.bytes.size() > (size <= largest_eager_request ? size : 0)) {
    return "a part does not fit its request";
  }
  if (!window_.try_take(call_window::cost_of(size))) return "it sent more calls than its window";

  const std::string_view method(reinterpret_cast<const char*>(record.name.data()),
                                record.name.size());
  const rpc_handler* const handler = is_draining_ ? nullptr : worker_->handler_for(method);
  const time_point deadline = time_limit == 0 || time_limit > INT64_MAX
                                  ? never
                                  : after(clock::now(), std::chrono::nanoseconds(time_limit));
  server_call& call = worker_->take_spare();
  open_calls_[record.id] = &call;
  ++open_count_;
  if (!tick_.is_set()) watch_for_silence();
  calls_.push_back(call);
  call.begin(*this,
             {size, record.words[rpc_record::in_size], record.words[rpc_record::out_size], deadline,
              ++calls_so_far_, worker_->index(), record.id},
             handler);
  if (is_draining_) return call.fail(failure_reason::stopping, {}, errc::closed), nullptr;
  if (handler == nullptr)
    return call.fail(failure_reason::unknown_method, method, errc::unsupported), nullptr;
  if (!call.is_large() && !call.begin_request(record.bytes)) return nullptr;
  if (!call.is_large() && is_empty(waiting_) && worker_->try_take_place(*this)) {
    return give_place_to(call), nullptr;
  }
  (call.is_large() ? waiting_large_ : waiting_).push_back(call);
  worker_->await_place(*this);
  return nullptr;
}

server_call* server_session::next_waiting() {
  server_call* const small = waiting_.empty() ? nullptr : &waiting_.front();
  if (waiting_large_.empty()) return small;
  server_call& large = waiting_large_.front();
  const bool fits = large.given().size <= max_message_size() - large_bytes_;
  return fits && (small == nullptr || large.given().sequence < small->given().sequence) ? &large
                                                                                        : small;
}

void server_session::give_place_to(server_call& call) {
  call.list_hook<by_stage>::unlink();
  ++places_;
  if (call.is_large()) large_bytes_ += call.given().size;
  call.take_place();
}

void server_session::release_place(const server_call& ended) {
  --places_;
  if (!ended.is_large()) return;
  large_bytes_ -= ended.given().size;
  if (!waiting_large_.empty()) worker_->await_place(*this);
}

bool server_session::notices::write_next() {
  if (owner.owes_draining_ && !owner.write({rpc_kind::draining})) return false;
  owner.owes_draining_ = false;
  if (!owner.write({rpc_kind::allowance, 0, 0, {owner.window_.released()}})) return false;
  return owner.window_.record_announcement(), true;
}

void server_session::make_progress() {
  if (!transfers_.is_idle()) transfers_.advance();
  // One that was cancelled may have held up those behind it.
  if (!is_empty(waiting_large_)) worker_->await_place(*this);
  if (is_draining_ && open_count_ == 0) close();
}

void server_session::drain() {
  if (life().is_opening()) return close();
  if (std::exchange(is_draining_, true) || life().has_ended()) return;
  owes_draining_ = true;
  send(notices_);
  silence_ = {};
  watch_for_silence();
  request_advance();
}

void server_session::abandon_calls(failure_reason reason, const error& cause) {
  for (server_call* each : open_calls_) {
    if (each != nullptr && !life().has_ended()) each->abandon(reason, cause);
  }
}

void server_session::stop() {
  drain();
  abandon_calls(failure_reason::stopping, {errc::cancelled, "the server was stopped"});
  close();
}

void server_session::on_peer_end() {
  is_draining_ = true;
  abandon_calls(failure_reason::cancelled, {errc::closed, "the client has closed"});
  close();
}

bool server_session::waits_for_client() const {
  return has_backlog() || has_transfers() ||
         std::ranges::any_of(calls_, &server_call::awaits_bytes);
}

// It ticks twice within the shortest limit that may come to apply, and not at all if none can.
void server_session::watch_for_silence() {
  using std::chrono::milliseconds;
  const rpc::server_options& options = worker_->options();
  milliseconds shortest =
      is_draining_ ? underlying()->options().close_timeout : milliseconds::max();
  if (options.idle_timeout.count() != 0) shortest = std::min(shortest, options.idle_timeout);
  if (options.stall_timeout.count() != 0 && open_count_ != 0) {
    shortest = std::min(shortest, options.stall_timeout);
  }
  if (shortest == milliseconds::max()) return;
  tick_period_ = shortest / 2 + milliseconds(1);
  underlying()->get_scheduler().timers().set_after(tick_, tick_period_);
}

void server_session::on_tick() {
  const bool was_active = has_heard();
  const bool is_idle = open_count_ == 0 && !is_draining_;
  if (was_active || !(is_idle || waits_for_client())) {
    silence_ = {};
  } else {
    // The first tick starts the count, since a wait may have begun just before it.
    silence_ = silence_ ? *silence_ + tick_period_ : std::chrono::milliseconds(0);
  }
  const auto is_past = [&](std::chrono::milliseconds limit) {
    return silence_ && *silence_ >= limit;
  };
  if (is_draining_ && is_past(underlying()->options().close_timeout))
    return end(life().timeout_error());
  const auto limit = is_idle ? worker_->options().idle_timeout : worker_->options().stall_timeout;
  watch_for_silence();
  if (limit.count() == 0 || !is_past(limit)) return;
  if (is_idle) return drain();
  abandon_calls(failure_reason::stalled,
                {errc::timed_out, "the client has stood still for stall_timeout"});
}

void server_session::on_end(const error& cause, bool was_open) {
  if (!was_open && cause != errc::cancelled) {
    worker_->context().events().add(context_event::kind::client_refused, *peer_address_, cause);
  }
  tick_.cancel();
  transfers_.end(cause);
  while (!calls_.empty()) calls_.front().leave_session(cause);
  worker_->remove(*this);
}

}  // namespace cordma::detail
