#include <algorithm>
#include <deque>
#include <list>
#include <optional>
#include <vector>

#include <cordma/coro/connect/connection_maker.hpp>
#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/context/name_lookup.hpp>
#include <cordma/lib/address/address.hpp>
#include <cordma/lib/address/route.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

// The state of an operation that ends with a connection. Once it has finished it holds nothing that
// belongs to the strand, so any thread may destroy it.
class connection_maker : context_member, immovable {
 public:
  static void cancel(operation& pending, urgency) {
    pending.target<connection_maker>().finish(pending.stop_reason());
  }

  static void start(operation& started) {
    auto& self = started.target<connection_maker>();
    self.pending_ = &started;
    const error problem = self.wanted_ ? self.context_->refusal() : self.wanted_.error();
    if (is_set(problem)) return self.finish(problem);
    self.context_->add(self);
    self.begin(started);
  }

  const op_target target;

 protected:
  connection_maker(std::shared_ptr<context_state> context, result<settings> wanted)
      : target{context ? &context->get_scheduler() : nullptr, this},
        context_(std::move(context)),
        wanted_(std::move(wanted)) {}
  ~connection_maker() = default;

  // Called once the options and the context are known to be good.
  virtual void begin(operation& started) = 0;
  // `on_end` is called when the handshake is over, at the latest after connect_timeout.
  state_handle follow_handshake(std::unique_ptr<link> begun, callback on_end) {
    return (new connection_state(*context_, std::move(begun), wanted_->options, on_end))
        ->make_handle();
  }

  static result<connection> outcome_of(state_handle ended) {
    error failure = ended.get<connection_state>()->life().cause();
    if (is_set(failure)) return failure;
    return maker::make<connection>(std::move(ended));
  }

  void finish(result<connection> outcome) {
    context_member::unlink();
    release_resources();
    if (outcome.error() != errc::cancelled) report(outcome);
    if (!outcome) return pending_->fail(outcome.error());
    pending_->succeed(std::move(*outcome));
  }

  // Drops all else that it holds, as the operation finishes.
  virtual void release_resources() = 0;
  // Tells the context's event log how it has ended.
  virtual void report(const result<connection>& outcome) = 0;

  std::shared_ptr<context_state> context_;
  result<settings> wanted_;

 private:
  void close(const error& cause) final { finish(cause); }

  operation* pending_ = nullptr;
};

// Accepts one client that waits.
class accept_op final : public connection_maker {
 public:
  accept_op(std::shared_ptr<context_state> context, result<settings> wanted,
            std::unique_ptr<incoming> client)
      : connection_maker(std::move(context), std::move(wanted)),
        client_(std::move(client)),
        peer_address_(client_ ? client_->peer_address : "") {}

  void begin(operation&) override {
    if (!client_) return finish(error(errc::invalid_argument, "the request was answered already"));
    auto begun = context_->accept(std::move(client_), *wanted_);
    if (!begun) return finish(begun.error());
    handshake_ = follow_handshake(std::move(*begun), callback::to<&accept_op::on_handshake>(this));
  }

 private:
  void on_handshake() { finish(outcome_of(std::move(handshake_))); }

  void release_resources() override {
    client_.reset();
    handshake_ = {};
  }

  void report(const result<connection>& outcome) override {
    if (outcome || peer_address_.empty()) return;
    context_->events().add(context_event::kind::client_refused, peer_address_, outcome.error());
  }

  std::unique_ptr<incoming> client_;
  std::string peer_address_;
  state_handle handshake_;
};

constexpr op_type accepting{.name = "accept",
                            .start = connection_maker::start,
                            .cancel = connection_maker::cancel,
                            .changes_thread = true};

// A host without RDMA gives no answer at all, so after this long its TCP listener is asked whether
// to wait. Most RDMA connects are over by then.
constexpr std::chrono::milliseconds wait_before_asking{20};
// RDMA may be served there and still not get through.
constexpr std::chrono::seconds longest_wait_before_fallback{5};
// A server that is slow to accept looks like a silent address, and may then see its client twice.
// So this is longer than is usual for TCP.
constexpr std::chrono::seconds longest_wait_before_next_address{1};
constexpr std::size_t most_attempts_at_once = 8;

// Tries each transport and address of the peer in turn, within one connect_timeout. An attempt that
// gets no answer goes on beside the later ones, and the first to succeed wins.
class connect_op final : public connection_maker {
 public:
  connect_op(std::shared_ptr<context_state> context, result<settings> wanted,
             std::string_view target)
      : connection_maker(std::move(context), std::move(wanted)),
        written_(target),
        address_(parse_address(target)) {}

  void begin(operation& started) override {
    if (!address_) return finish(address_.error());
    const auto transports = context_->known_transports().serving(address_->scheme);
    if (!transports) return finish(transports.error());
    transports_ = *transports;
    begun_ = clock::now();
    deadline_ = after(begun_, wanted_->options.connect_timeout);
    started.set_alarm(deadline_);
    if (const auto plain = without_look_up(*address_)) return try_endpoints({*plain});
    const auto asked = lookup_.emplace().start(context_->get_scheduler(), *address_,
                                               callback::to<&connect_op::on_lookup>(this));
    if (!asked) finish(asked.error());
  }

  void on_time_limit() {
    const error silence = no_answer_within(wanted_->options.connect_timeout);
    if (attempts_.empty()) failures_.push_back(silence);
    for (const attempt& each : attempts_) record_failure(each.way, silence);
    finish(combined(failures_));
  }

 private:
  struct route {
    transport* via;
    endpoint peer;
    fallback_condition condition = fallback_condition::unless_served;  // beside a better attempt
  };

  struct attempt {
    void on_end() { owner->on_handshake(self); }

    connect_op* owner;
    route way;
    std::list<attempt>::iterator self;
    state_handle handshake;
  };

  void on_lookup() {
    const auto found = lookup_->take_answer();
    if (!found) return finish(found.error());
    try_endpoints(*found);
  }

  void try_endpoints(const std::vector<endpoint>& places) {
    for (transport* via : transports_) {
      for (const endpoint& peer : places) routes_.push_back({via, peer});
    }
    try_next_route();
  }

  void try_next_route() {
    next_route_timer_.cancel();
    while (!routes_.empty()) {
      const route next = std::move(routes_.front());
      routes_.pop_front();
      const bool has_begun = begin_attempt(next);
      if (has_begun || (!attempts_.empty() && is_last_on_its_transport(next))) {
        return schedule_route_after(next);
      }
    }
    if (attempts_.empty()) finish(combined(failures_));
  }

  bool begin_attempt(const route& way) {
    const auto is_better = [&](const attempt& each) { return !each.way.via->begins_on_tcp(); };
    wanted_->fallback = {
        std::ranges::any_of(attempts_, is_better) ? way.condition : fallback_condition::none,
        std::chrono::ceil<std::chrono::milliseconds>(clock::now() - begun_)};
    auto begun = way.via->connect(way.peer, *wanted_);
    if (!begun) {
      record_failure(way, begun.error());
      return false;
    }
    if (attempts_.size() == most_attempts_at_once) {
      const auto given_up = std::next(attempts_.begin());  // The first is the best, and stays.
      record_failure(given_up->way, {errc::timed_out, "no answer, so the next address was tried"});
      attempts_.erase(given_up);
    }
    attempt& added = attempts_.emplace_back(attempt{this, way});
    added.self = std::prev(attempts_.end());
    added.handshake = follow_handshake(std::move(*begun), callback::to<&attempt::on_end>(&added));
    return true;
  }

  bool is_last_on_its_transport(const route& tried) const {
    return routes_.empty() || routes_.front().via != tried.via;
  }

  void schedule_route_after(const route& tried) {
    if (routes_.empty()) return;
    const auto is_on_tcp = [](const attempt& each) { return each.way.via->begins_on_tcp(); };
    if (!is_last_on_its_transport(tried)) {
      schedule_route(routes_.size() + 1, longest_wait_before_next_address);
    } else if (routes_.front().via->begins_on_tcp() && std::ranges::none_of(attempts_, is_on_tcp)) {
      schedule_route(2, wait_before_asking);
    } else {
      schedule_route(2, longest_wait_before_fallback);
    }
  }

  // After one share of the time that is left.
  void schedule_route(std::size_t shares, clock::duration longest) {
    const clock::duration share = (deadline_ - clock::now()) / static_cast<clock::rep>(shares);
    context_->get_scheduler().timers().set_after(next_route_timer_, std::min(share, longest));
  }

  // The listener has said to wait for RDMA. Later it is asked once more, whether our request has
  // come.
  void defer(route way) {
    const bool was_heard = std::exchange(way.condition, fallback_condition::unless_heard) ==
                           fallback_condition::unless_heard;
    routes_.push_front(std::move(way));
    if (attempts_.empty()) return try_next_route();
    was_heard ? next_route_timer_.cancel() : schedule_route(2, longest_wait_before_fallback);
  }

  void on_silence() {
    if (!has_found_listener()) try_next_route();
  }

  bool has_found_listener() const {
    return std::ranges::any_of(attempts_, [](const attempt& each) {
      return each.handshake.get<connection_state>()->traits().has_found_listener;
    });
  }

  // A listener that rejected us has been reached, so no other route is tried.
  void on_handshake(std::list<attempt>::iterator ended) {
    const bool was_deferred = ended->handshake.get<connection_state>()->traits().was_deferred;
    result<connection> outcome = outcome_of(std::move(ended->handshake));
    if (outcome) {
      if (ended->way.via->begins_on_tcp()) report_fallback(outcome->peer_address());
      return finish(std::move(outcome));
    }
    const route way = std::move(ended->way);
    attempts_.erase(ended);
    if (was_deferred) return defer(way);
    record_failure(way, outcome.error());
    if (outcome.error() == errc::rejected) return finish(failures_.back());
    // While another attempt goes on, a worse transport must still wait for its time.
    if (attempts_.empty() || !is_last_on_its_transport(way) || !next_route_timer_.is_set()) {
      try_next_route();
    }
  }

  // The kernel reports a route that forbids the traffic as a bad argument or a lack of rights.
  void record_failure(const route& way, error cause) {
    if (way.peer.name.empty() &&
        (cause == errc::invalid_argument || cause == errc::access_denied)) {
      if (const error refusal = routing_refusal(way.peer.ip); is_set(refusal)) {
        cause = concerning(error_access::detail(cause), refusal);
      }
    }
    failures_.push_back(concerning(way.via->address_of(way.peer), cause));
  }

  // Unless TCP was all that the address or the context allowed.
  void report_fallback(const std::string& peer_address) {
    if (transports_.front()->begins_on_tcp()) return;
    for (const attempt& each : attempts_) {
      if (!each.way.via->begins_on_tcp()) record_failure(each.way, {errc::timed_out, "no answer"});
    }
    context_->events().add(context_event::kind::fell_back, peer_address,
                           failures_.empty() ? error() : combined(failures_));
  }

  void report(const result<connection>& outcome) override {
    if (outcome) return;
    context_->events().add(context_event::kind::connection_failed, written_, outcome.error());
  }

  void release_resources() override {
    next_route_timer_.cancel();
    lookup_.reset();
    attempts_.clear();
  }

  std::string written_;
  result<address> address_;
  std::vector<transport*> transports_;
  std::optional<name_lookup> lookup_;
  std::deque<route> routes_;     // not yet tried
  std::list<attempt> attempts_;  // the oldest first
  time_point begun_, deadline_;
  timer next_route_timer_{callback::to<&connect_op::on_silence>(this)};
  std::vector<error> failures_;
};

constexpr op_type connecting{
    .name = "connect",
    .start = connection_maker::start,
    .cancel = connection_maker::cancel,
    .on_alarm = [](operation& pending) {
      static_cast<connect_op&>(pending.target<connection_maker>()).on_time_limit();
    }};

}  // namespace

op<connection> make_accept_op(std::shared_ptr<context_state> context,
                              std::unique_ptr<incoming> client, result<settings> wanted) {
  return op_holding<connection>(
      accepting,
      std::make_shared<accept_op>(std::move(context), std::move(wanted), std::move(client)));
}

op<connection> make_connect_op(std::shared_ptr<context_state> context, std::string_view address,
                               const connection_options& options) {
  return op_holding<connection>(
      connecting,
      std::make_shared<connect_op>(std::move(context), settings::from(options), address));
}

}  // namespace cordma::detail
