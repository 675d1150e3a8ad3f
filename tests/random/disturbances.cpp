// A trial's steps that stop and destroy things, on the reactor's thread or on another.
#include "tests/random/trial.hpp"

namespace test {

activity* trial::pending_activity() {
  std::vector<activity*> pending;
  for (activity& each : activities_) {
    if (each.is_pending() && each.frame) pending.push_back(&each);
  }
  return pending.empty() ? nullptr : dice_.one_of(pending);
}

// A turn of the outer reactor would have to wait for that thread's job on the inner one.
bool trial::draws_other_thread(std::size_t one_in) {
  return dice_.one_in(one_in) && !is_client_stoppable_;
}

void trial::dispose_of(std::shared_ptr<void> object) {
  if (draws_other_thread(3)) other_.destroy(std::move(object));
}

void trial::stop_one(side&) {
  activity* act = pending_activity();
  if (act == nullptr) return;
  note_stop(*act);
  if (draws_other_thread(2))
    return other_.run([stop = act->stop]() mutable { stop.request_stop(); });
  act->stop.request_stop();
}

void trial::stop_peer(side&) {
  if (!is_client_stoppable_) return;
  stoppable_.stop_for(dice_.size_up_to(10'000) * 1us);
  found_.count("peers stopped");
}

void trial::destroy_operation(side&) {
  activity* act = pending_activity();
  if (act == nullptr || (gentle_ && may_abort(*act))) return;
  broken_ |= may_abort(*act);
  act->frame->destroy();
  act->destroyed = true;
  conclude(*act);
}

void trial::destroy_buffer(side&) {
  activity* act = pending_activity();
  if (act == nullptr || !act->memory || !act->memory->has_buffer()) return;
  // A copied operation has only the bytes, which must stay.
  if (act->name.starts_with("copied") || (gentle_ && may_abort(*act))) return;
  broken_ |= may_abort(*act);
  act->may_be_stopped = true;
  auto doomed = std::make_shared<buffer>(act->memory->take_buffer());
  if (!act->memory->is_own()) return dispose_of(std::move(doomed));
  doomed.reset();
  act->memory->seal();
}

void trial::note_closing(side& at) {
  at.gave_up = true;
  broken_ |= impatient_;
}

void trial::destroy_connection(side& at) {
  note_closing(at);
  found_.count("connections destroyed");
  dispose_of(std::move(at.peer));
}

void trial::destroy_context(side&) {
  if (!clients_own_) return;
  note_closing(sides_[0]);
  found_.count("contexts destroyed");
  clients_own_.reset();
}

void trial::abort(side& at) {
  if (gentle_) return;
  broken_ = at.gave_up = true;
  found_.count("aborts");
  if (draws_other_thread(2)) return other_.run([peer = at.peer] { peer->abort(); });
  at.peer->abort();
}

}  // namespace test
