#include <algorithm>

#include <cordma/coro/connection/checker.hpp>
#include <cordma/coro/rpc/server_call.hpp>
#include <cordma/coro/rpc/server_worker.hpp>

namespace cordma::detail {
namespace {

error answered_already() { return {errc::invalid_argument, "the request was answered already"}; }

}  // namespace

server_call::server_call(std::shared_ptr<server_worker> worker)
    : owned_state(worker->context().shared_scheduler()), worker_(std::move(worker)) {
  withhold_handle();
}

// Coming in.

void server_call::begin(server_session& session, const header& given, const rpc_handler* handler) {
  session_ = &session;
  given_ = given;
  state_ = {.handler = handler, .is_open = true, .holds_window = true};
  if (peer_address_ != session.peer_address()) peer_address_ = session.peer_address();
  if (given.deadline != never) get_scheduler().timers().set(deadline_, given.deadline);
}

bool server_call::begin_request(std::span<const std::byte> first) {
  if (request_.begin(given_.size)) return request_.add(first);
  return abandon(failure_reason::no_memory, errc::resource_limit), false;
}

// The client may have sent these before it heard of a failure.
bool server_call::take_bytes(std::span<const std::byte> part) {
  if (is_set(refusal_)) return true;
  if (state_.was_begun || !request_.add(part)) return false;
  if (state_.holds_place && request_.is_whole()) request_turn();
  return true;
}

void server_call::take_place() {
  state_.holds_place = true;
  release_window();
  if (!is_large()) {
    if (request_.is_whole()) request_turn();
  } else if (begin_request({})) {
    session_->send(*this);  // to proceed
  }
}

void server_call::release_window() {
  if (std::exchange(state_.holds_window, false)) session_->release_window(given_.size);
}

// The handler.

void server_call::take_turn() {
  if (get_scheduler().is_closed()) return;  // The worker destroys the handler.
  if (may_start()) {
    state_.was_begun = state_.is_running = true;
    worker_->add_running(*this);
    handler_.start(*state_.handler, maker::make<rpc::request>(renew_handle()));
  }
  if (state_.is_running && std::exchange(state_.must_stop, false)) handler_.request_stop();
  if (state_.is_running && handler_.has_ended()) end_handler();
  // This waits for a turn, so that an exception which drops the request gives the better message.
  if (state_.was_begun && !has_handle() && !state_.is_answered && state_.replying == nullptr) {
    fail_for_handler(text("it dropped the request with no answer", failure_text_));
  }
  settle();
}

void server_call::end_handler() {
  if (const auto complaint = handler_.complaint()) fail_for_handler(*complaint);
  destroy_handler();
}

void server_call::destroy_handler() {
  handler_.destroy_frame();
  state_.is_running = false;
  worker_->remove_running(*this);
  if (get_scheduler().is_closed()) settle();
}

void server_call::stop_handler() {
  if (!state_.is_running) return;
  state_.must_stop = true;
  request_turn();
}

void server_call::on_handle_released() {
  if (is_set(refusal_)) state_.is_answered = true;
  state_.is_answered ? settle() : request_turn();
}

// The request's operations.

void server_call::start_transfer(operation& started) {
  const auto& [memory, offset, is_write] = started.request<transfer_arguments>();
  if (is_set(refusal_) || state_.is_answered || state_.replying != nullptr) {
    return started.fail(is_set(refusal_) ? refusal_ : answered_already());
  }
  if (!slice_access::is_registered(memory)) return started.fail(bad_slice());
  if (!is_write && !slice_access::is_writable(memory)) return started.fail(read_only_slice());
  const std::size_t limit = is_write ? given_.out_size : given_.in_size;
  if (!lies_within(offset, memory.size(), 0, limit)) {
    return started.fail({errc::invalid_argument,
                         text("the caller's `", is_write ? "out" : "in", "` has ", limit,
                              " bytes, too few for ", memory.size(), " at offset ", offset)});
  }
  if (memory.size() == 0) return started.succeed();
  auto* const added = new server_transfer(session_->transfers(), *this, started);
  transfers_.push_back(*added);
  session_->transfers().add(*added);
}

void server_call::on_transfer_end(std::size_t written) {
  state_.written = std::max(state_.written, written);
  if (!transfers_.empty()) return;
  if (state_.replying != nullptr) return session_->send(*this);
  if (is_set(refusal_)) request_turn();
}

void server_call::start_reply(operation& started) {
  if (is_set(refusal_) || state_.is_answered || state_.replying != nullptr) [[unlikely]] {
    started.fail(is_set(refusal_) ? refusal_ : answered_already());
    state_.is_answered |= is_set(refusal_);
    return settle();
  }
  const std::size_t size = started.request<std::span<const std::byte>>().size();
  if (size > session_->max_message_size()) [[unlikely]] {
    failure_text_ = text(", after a reply of ", size, " bytes, which is over max_message_size");
    return started.fail(too_large(size, session_->max_message_size(), "RPC options"));
  }
  state_.replying = &started;
  state_.has_begun_reply = false;
  state_.replied = 0;
  if (is_empty(transfers_)) session_->send(*this);
}

void server_call::cancel_reply(operation& pending, urgency how) {
  auto& self = pending.target<server_call>();
  self.state_.replying = nullptr;
  self.record_source::unlink();
  if (!self.has_handle()) self.request_turn();
  stop_waiting(pending, how);
}

void server_call::fail_for_handler(std::string_view words) {
  if (std::exchange(state_.is_answered, true)) return;
  fail(failure_reason::handler, words, answered_already());
}

// Going out.

bool server_call::write_next() {
  if (state_.replying != nullptr) return write_reply();
  if (!is_set(refusal_)) return session_->write({rpc_kind::proceed, 0, id()});
  const auto words = std::as_bytes(std::span(failure_text_));
  const auto reason = static_cast<std::uint8_t>(static_cast<std::uint8_t>(state_.failure) |
                                                (state_.was_begun ? was_begun : 0));
  const std::size_t size = std::min(words.size(), session_->room_in(rpc_kind::failure));
  if (!session_->write({rpc_kind::failure, reason, id(), {}, words.first(size)})) return false;
  return close_on_the_wire(), true;
}

bool server_call::write_reply() {
  const auto whole = state_.replying->request<std::span<const std::byte>>();
  const auto part = [&](rpc_kind kind) {
    return whole.subspan(state_.replied,
                         std::min(whole.size() - state_.replied, session_->room_in(kind)));
  };
  const auto bytes = part(state_.has_begun_reply ? rpc_kind::more : rpc_kind::reply);
  if (state_.has_begun_reply
          ? !session_->write({rpc_kind::more, 0, id(), {}, bytes})
          : !session_->write({rpc_kind::reply, 0, id(), {whole.size(), state_.written}, bytes})) {
    return false;
  }
  state_.has_begun_reply = true;
  state_.replied += bytes.size();
  if (state_.replied != whole.size()) return session_->send_rest(*this), true;
  std::exchange(state_.replying, nullptr)->succeed();
  state_.is_answered = true;
  return close_on_the_wire(), true;
}

void server_call::refuse_operations(const error& refusal) {
  refusal_ = refusal;
  deadline_.cancel();
  if (!state_.was_begun) list_hook<by_stage>::unlink();
  if (state_.replying != nullptr) {
    std::exchange(state_.replying, nullptr)->fail(refusal);
    state_.is_answered = true;
  }
  // Stopping one may end the session, and with it the others.
  list<server_transfer, server_call> to_stop;
  to_stop.splice(to_stop.end(), transfers_);
  while (!to_stop.empty()) {
    server_transfer& next = take_front(to_stop);
    transfers_.push_back(next);
    next.stop(refusal, urgency::gracefully);
  }
}

void server_call::fail(failure_reason reason, std::string_view words, const error& refusal) {
  if (!state_.is_open || is_set(refusal_)) return request_turn();
  state_.failure = reason;
  failure_text_ = words.substr(0, longest_failure_text);
  request_turn();
  refuse_operations(refusal);
  if (session_ != nullptr) session_->send(*this);
}

void server_call::abandon(failure_reason reason, const error& cause) {
  if (!state_.is_open || is_set(refusal_)) return;
  stop_handler();
  fail(reason, {}, cause);
}

void server_call::close_on_the_wire() {
  state_.is_open = false;
  deadline_.cancel();
  release_window();
  session_->forget(*this);
  settle();
}

void server_call::leave_session(const error& cause) {
  if (state_.is_open && !is_set(refusal_)) {
    stop_handler();
    refuse_operations(cause);
  }
  state_.is_open = false;
  session_ = nullptr;
  list_hook<server_session>::unlink();
  settle();
}

void server_call::settle() {
  // One that has failed needs no place while its client has no room for that news.
  if ((state_.is_open && !is_set(refusal_)) || state_.is_running || !is_empty(transfers_)) return;
  if (state_.was_begun && !state_.is_answered && has_handle()) return;
  if (std::exchange(state_.holds_place, false)) {
    if (session_ != nullptr) session_->release_place(*this);
    worker_->release_place();
  }
  if (state_.is_open || has_handle() || list_hook<by_stage>::is_linked()) return;
  turn_.cancel();
  list_hook<server_session>::unlink();
  request_ = {};
  refusal_ = {};
  failure_text_.clear();
  worker_->keep(*this);
}

}  // namespace cordma::detail
