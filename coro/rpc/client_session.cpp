#include <cordma/coro/connection/checker.hpp>
#include <cordma/coro/rpc/client_session.hpp>

namespace cordma::detail {

bool client_session::try_to_take(client_call& call) {
  if (!life().is_open() || !underlying()->is_open()) return false;
  if (call.request_size() > max_message_size()) [[unlikely]] {
    call.end_with(too_large(call.request_size(), max_message_size(), "RPC options"));
    return true;
  }
  if (call.is_large() && large_calls_ == most_open_large_calls) return false;
  if (free_ids_.empty()) {
    if (calls_.size() == most_open_calls) return false;
    free_ids_.push_back(static_cast<std::uint16_t>(calls_.size()));
    calls_.push_back(nullptr);
  }
  if (!window_.try_take(call_window::cost_of(call.request_size()))) return false;
  const std::uint16_t id = free_ids_.back();
  free_ids_.pop_back();
  calls_[id] = &call;
  ++unfinished_;
  large_calls_ += call.is_large() ? 1 : 0;
  call.send_on(*this, id);
  return true;
}

void client_session::take_back(const client_call& unsent) {
  window_.take_back(call_window::cost_of(unsent.request_size()));
  request_advance();
}

void client_session::retire() {
  if (!std::exchange(is_retired_, true)) life().is_opening() ? close() : request_advance();
}

void client_session::cancel_calls(const error& cause) {
  for (client_call* each : calls_) {
    if (each != nullptr && !each->has_outcome()) each->give_up(cause, urgency::gracefully);
  }
}

const char* client_session::take(const rpc_record& record) {
  if (record.kind == rpc_kind::allowance) {
    return window_.accept(record.words[0]) ? nullptr : "it gave back more window than was taken";
  }
  if (record.kind == rpc_kind::draining) return retire(), nullptr;
  if (record.kind == rpc_kind::withdraw) return transfers_.withdraw(record.detail), nullptr;
  client_call* const call = record.id < calls_.size() ? calls_[record.id] : nullptr;
  if (call == nullptr) return "a record is for no open call";
  switch (record.kind) {
    case rpc_kind::reply:
      owner_.on_answer();
      return call->take_reply(record);
    case rpc_kind::more:
      return call->take_more(record.bytes);
    case rpc_kind::failure:
      return call->take_failure(record);
    case rpc_kind::proceed:
      return call->take_proceed();
    case rpc_kind::fetch:
    case rpc_kind::deliver:
      return call->is_sent() ? transfers_.add(*call, record) : "it began a call too soon";
    default:
      return "a record is one that only a client sends";
  }
}

// A server ends only when it has answered each call that it began.
void client_session::on_peer_end() {
  retire();
  for (client_call* each : calls_) {
    if (each != nullptr) each->end_with({errc::closed, "the server has closed the connection"});
  }
}

void client_session::make_progress() {
  if (!transfers_.is_idle()) transfers_.advance();
  owner_.on_session_changed();
  if (is_retired_ && unfinished_ == 0) close();
}

void client_session::close_in_background() {
  cancel_calls({errc::cancelled, "the context was destroyed"});
  is_retired_ = true;
  close();
}

void client_session::on_end(const error& cause, bool was_open) {
  for (client_call* each : calls_) {
    if (each != nullptr) each->lose(cause);
  }
  owner_.on_session_end(*this, cause, was_open);
}

}  // namespace cordma::detail
