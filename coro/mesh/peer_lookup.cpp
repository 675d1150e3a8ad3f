#include <utility>
#include <vector>

#include <cordma/coro/mesh/mesh_state.hpp>
#include <cordma/coro/mesh/peer_lookup.hpp>

namespace cordma::detail {

void peer_lookup::start(operation& started, address where) {
  pending_ = &started;
  where_ = std::move(where);
  const auto asked = lookup_.emplace().start(started.get_scheduler(), where_,
                                             callback::to<&peer_lookup::on_answer>(this));
  if (!asked) fail(asked.error());
}

void peer_lookup::fail(const error& cause) {
  release();
  pending_->fail(cause);
}

void peer_lookup::on_answer() {
  std::vector<endpoint> places;
  if (auto found = lookup_->take_answer()) places = std::move(*found);
  release();
  const result<peer_id> added = pending_->target<mesh_state>().add_peer(where_, places);
  added ? pending_->succeed(*added) : pending_->fail(added.error());
}

void peer_lookup::release() {
  unlink();
  lookup_.reset();
}

}  // namespace cordma::detail
