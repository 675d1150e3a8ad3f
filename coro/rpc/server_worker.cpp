#include <cordma/coro/rpc/server_worker.hpp>

namespace cordma::detail {

server_worker::server_worker(std::shared_ptr<context_state> context, const method_table& methods,
                             const rpc::server_options& options, std::size_t index,
                             std::size_t count)
    : context_(std::move(context)),
      methods_(methods),
      options_(options),
      index_(index),
      free_places_(options.max_calls / count + (index < options.max_calls % count ? 1 : 0)) {}

void server_worker::add_client(connection fresh, std::shared_ptr<void> seat) {
  if (is_draining_) return;
  sessions_.push_back(*new server_session(shared_from_this(), std::move(fresh), std::move(seat)));
}

void server_worker::remove(server_session& ended) {
  ended.list_hook<server_worker>::unlink();
  ended.list_hook<awaits_place>::unlink();
  check_for_idle();
}

server_call& server_worker::take_spare() {
  if (is_empty(spares_)) return *new server_call(shared_from_this());
  ++spare_room_;
  return take_front(spares_);
}

// Each call keeps its worker alive, so one that is draining keeps none.
void server_worker::keep(server_call& spare) {
  if (spare_room_ == 0 || is_draining_) return spare.dispose();
  --spare_room_;
  spares_.push_front(spare);
}

bool server_worker::try_take_place(const server_session& session) {
  if (!is_empty(waiting_) || !may_take_a_place(session.places(), free_places_)) return false;
  return --free_places_, true;
}

void server_worker::await_place(server_session& session) {
  if (!session.list_hook<awaits_place>::is_linked()) waiting_.push_back(session);
  if (free_places_ != 0) next_admission_.request(context_->get_scheduler());
}

// A client that has more than its share keeps its turn for later. There can be only a few.
void server_worker::admit() {
  list<server_session, awaits_place> over_their_share;
  while (free_places_ != 0 && !waiting_.empty()) {
    server_session& session = take_front(waiting_);
    server_call* const call = session.next_waiting();
    if (call == nullptr) continue;
    if (may_take_a_place(session.places(), free_places_)) {
      --free_places_;
      waiting_.push_back(session);
      session.give_place_to(*call);
    } else {
      over_their_share.push_back(session);
    }
  }
  waiting_.splice(waiting_.end(), over_their_share);
}

void server_worker::remove_running(server_call& call) {
  call.list_hook<by_stage>::unlink();
  if (is_draining_) check_for_idle();
}

void server_worker::drain() {
  is_draining_ = true;
  while (!spares_.empty()) take_front(spares_).dispose();
  for_each_removable(sessions_, [](server_session& each) { each.drain(); });
}

void server_worker::stop() {
  drain();
  for_each_removable(sessions_, [](server_session& each) { each.stop(); });
  for (server_call& each : running_) each.stop_handler();
}

void server_worker::shut_down() {
  stop();
  while (!running_.empty()) running_.front().destroy_handler();
}

op<void> server_worker::until_idle() {
  static constexpr op_type type{"drain", on_target<&server_worker::start_waiting>};
  return {type, target_};
}

void server_worker::start_waiting(operation& started) {
  idle_waiters_.push_back(started);
  check_for_idle();
}

void server_worker::check_for_idle() {
  if (sessions_.empty() && running_.empty()) idle_waiters_.finish_all();
}

}  // namespace cordma::detail
