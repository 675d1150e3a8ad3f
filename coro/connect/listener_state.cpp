#include <algorithm>

#include <cordma/coro/connect/listener.hpp>
#include <cordma/coro/connect/listener_state.hpp>
#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {

namespace {

// With port 0, the port that one transport picks may be taken for another.
constexpr int port_attempts = 20;
constexpr std::chrono::milliseconds stall_time{50};

bool is_unavailable(const error& cause) {
  return cause == errc::no_device || cause == errc::unreachable || cause == errc::unsupported;
}

}  // namespace

result<> listener_state::open(const address& where, const std::vector<endpoint>& candidates) {
  if (error closed = context_.refusal(); is_set(closed)) return closed;
  const auto transports = context_.transports_for(where.scheme);
  if (!transports) return transports.error();
  const bool any_port = where.name.empty() && where.port == 0;
  std::vector<error> failures;
  for (const endpoint& local : candidates) {
    result<> opened = open_on(local, *transports);
    for (int attempt = 1;
         any_port && attempt < port_attempts && opened.error() == errc::address_in_use; ++attempt) {
      opened = open_on(local, *transports);
    }
    if (opened) {
      address_ = text(where.scheme, where.scheme.empty() ? "" : "://",
                      acceptors_.front()->local().to_string());
      context_.add(*this);
      return {};
    }
    failures.push_back(opened.error());
    if (!is_unavailable(opened.error())) break;
  }
  return combined(failures);
}

// A transport that exists here and fails, fails all: a listener is never silently half open.
result<> listener_state::open_on(endpoint local, const std::vector<transport*>& transports) {
  std::vector<std::unique_ptr<acceptor>> opened;
  std::vector<error> failures;
  for (transport* each : transports) {
    auto one = each->listen(local, terms_->wanted);
    if (!one) {
      failures.push_back(concerning(each->address_of(local), one.error()));
      if (is_unavailable(one.error())) continue;
      return failures.back();
    }
    local = (*one)->local();
    (*one)->on_ready = callback::to<&listener_state::advance>(this);
    opened.push_back(std::move(*one));
  }
  if (opened.empty()) return combined(failures);
  acceptors_ = std::move(opened);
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

// A handshake takes memory, and takes its client from next_request(), so there is one for each
// accept, and more only while those stall.
void listener_state::advance() {
  while (!accepts_.empty() && !established_.empty() && accepts_.front().claim()) {
    accepts_.front().succeed(std::move(established_.front()));
    established_.pop_front();
    extra_handshakes_ = 0;
    stall_.cancel();
  }
  const std::size_t unserved = accepts_.size() - std::min(accepts_.size(), established_.size());
  const std::size_t wanted = unserved == 0 ? 0 : unserved + extra_handshakes_;
  while (!requests_.empty() || handshakes_.size() < std::min(wanted, backlog)) {
    acceptor* const source = next_with_client();
    if (source == nullptr || (!requests_.empty() && !requests_.front().claim())) break;
    ++next_acceptor_;
    if (requests_.empty()) {
      begin_handshake(source->take());
    } else {
      requests_.front().succeed(maker::make<connection_request>(source->take(), terms_));
    }
  }
  if (unserved != 0 && handshakes_.size() >= wanted && !stall_.is_set()) {
    get_scheduler().timers().set_after(stall_, stall_time);
  }
  if (const error cause = fault(); is_set(cause)) {
    if (established_.empty()) accepts_.finish_all(cause);
    requests_.finish_all(cause);
  }
}

void listener_state::on_stall() {
  extra_handshakes_ = std::min(2 * handshakes_.size(), backlog);
  advance();
}

// The acceptors take turns.
acceptor* listener_state::next_with_client() {
  for (std::size_t asked = 0; asked < acceptors_.size(); ++asked, ++next_acceptor_) {
    acceptor& each = *acceptors_[next_acceptor_ % acceptors_.size()];
    if (each.has_client()) return &each;
  }
  return nullptr;
}

// A failure is that client's alone, and the transport has told it.
void listener_state::begin_handshake(std::unique_ptr<incoming> client) {
  auto begun = context_.accept(std::move(client), terms_->wanted);
  if (!begun) return;
  handshake& added = handshakes_.emplace_front(handshake{this});
  added.self = handshakes_.begin();
  added.state = (new connection_state(context_, std::move(*begun), terms_->wanted.options,
                                      callback::to<&handshake::on_end>(&added)))
                    ->make_handle();
}

void listener_state::finish_handshake(std::list<handshake>::iterator ended) {
  if (!ended->state.get<connection_state>()->life().has_ended()) {
    established_.push_back(maker::make<connection>(std::move(ended->state)));
  }
  handshakes_.erase(ended);
  advance();
}

// The fault of any one transport counts, or its clients would be refused without a word to the
// user.
error listener_state::fault() const {
  if (is_set(cause_)) return cause_;
  const auto failed =
      std::ranges::find_if(acceptors_, [](const auto& each) { return is_set(each->fault()); });
  return failed != acceptors_.end() ? (*failed)->fault() : error();
}

void listener_state::close(const error& cause) {
  if (!is_set(cause_)) cause_ = cause;
  context_member::unlink();
  stall_.cancel();
  acceptors_.clear();
  handshakes_.clear();
  established_.clear();
  advance();
}

void listener_state::on_handle_released() {
  close({errc::cancelled, "the listener was destroyed"});
  destroy_later();
}

}  // namespace cordma::detail
