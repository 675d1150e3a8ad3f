#include <algorithm>

#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/connection/listener.hpp>
#include <cordma/coro/connection/listener_state.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

result<> listener_state::open(const address& where, const std::vector<socket_address>& candidates) {
  if (error closed = context_->refusal(); is_set(closed)) return closed;
  const auto transports = context_->transports_for(where.scheme);
  if (!transports) return transports.error();
  std::vector<error> failures;
  for (transport* way : *transports) {
    for (const socket_address& local : candidates) {
      auto opened = way->listen(local, wanted_);
      if (opened) {
        (*opened)->on_news = callback::to<&listener_state::advance>(this);
        acceptors_.push_back(std::move(*opened));
        break;
      }
      failures.push_back(concerning(text(way->scheme(), "://", local.to_string()), opened.error()));
    }
  }
  if (acceptors_.empty()) return combined(failures);
  const socket_address bound = acceptors_.front()->local_address();
  address_ = to_string(address{where.scheme, bound.host(), bound.port()});
  context_->add(*this);
  return {};
}

void listener_state::start_accept(operation& started) {
  accepts_.push_back(started);
  advance();
}

void listener_state::start_next_request(operation& started) {
  requests_.push_back(started);
  advance();
}

// While anyone accepts, all clients shake hands side by side, so that none can hold up another.
void listener_state::advance() {
  while (!accepts_.empty() && !established_.empty()) {
    accepts_.front().succeed(std::move(established_.front()));
    established_.pop_front();
  }
  while (!requests_.empty() ||
         (!accepts_.empty() && handshakes_.size() + established_.size() < backlog)) {
    std::unique_ptr<incoming> client = take_client();
    if (!client) break;
    if (requests_.empty()) {
      begin_handshake(std::move(client));
    } else {
      requests_.front().succeed(connection_request(std::move(client), shared_from_this()));
    }
  }
  if (const error cause = fault(); is_set(cause)) {
    fail_all(accepts_, cause);
    fail_all(requests_, cause);
  }
}

std::unique_ptr<incoming> listener_state::take_client() {
  for (std::size_t asked = 0; asked < acceptors_.size(); ++asked) {
    if (auto client = acceptors_[next_acceptor_++ % acceptors_.size()]->take()) return client;
  }
  return nullptr;
}

// A failure is that client's alone, and the transport has told it.
void listener_state::begin_handshake(std::unique_ptr<incoming> client) {
  transport& way = *context_->transports_for(client->scheme())->front();
  auto begun = way.accept(std::move(client), wanted_);
  if (!begun) return;
  handshake& added = handshakes_.emplace_front(handshake{this});
  added.self = handshakes_.begin();
  added.state = connection_state::begin(*context_, std::move(*begun), wanted_.options,
                                        callback::to<&handshake::on_end>(&added));
}

void listener_state::finish_handshake(std::list<handshake>::iterator ended) {
  if (!is_set(ended->state->handshake_failure()))
    established_.emplace_back(std::move(ended->state));
  handshakes_.erase(ended);
  advance();
}

error listener_state::fault() const {
  if (is_set(cause_)) return cause_;
  const bool all_failed =
      std::ranges::all_of(acceptors_, [](const auto& each) { return is_set(each->fault); });
  return all_failed ? acceptors_.front()->fault : error();
}

void listener_state::close(const error& cause) {
  if (!is_set(cause_)) cause_ = cause;
  context_member::unlink();
  acceptors_.clear();
  handshakes_.clear();
  established_.clear();
  advance();
}

void listener_state::release_handle() {
  until_released_ = shared_from_this();
  context_->home().dispatch(release_job_);
}

void listener_state::on_handle_released() {
  const std::shared_ptr<listener_state> alive = std::move(until_released_);
  close({errc::cancelled, "the listener was destroyed"});
}

}  // namespace cordma::detail
