#include <algorithm>
#include <deque>
#include <optional>
#include <vector>

#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/connection/dialer.hpp>
#include <cordma/coro/connection/name_lookup.hpp>
#include <cordma/lib/address/address.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

// A host without RDMA gives no answer at all, so the next transport cannot wait for a refusal.
constexpr std::chrono::seconds longest_wait_before_fallback{5};

// Tries each way to the peer in turn, within one connect_timeout. Once it has finished it holds
// nothing of the strand's, so any thread may destroy it.
class dialer final : context_member, pinned {
 public:
  dialer(std::shared_ptr<context_state> context, result<settings> wanted)
      : context_(std::move(context)), wanted_(std::move(wanted)) {}

  void start_connect(operation& started) {
    if (!begin(started)) return;
    if (!target) return finish(target.error());
    const auto transports = context_->transports_for(target->scheme);
    if (!transports) return finish(transports.error());
    transports_ = *transports;
    if (const auto plain = without_look_up(*target)) return try_endpoints({*plain});
    const auto asked =
        lookup_.emplace().start(context_->home(), *target, callback::to<&dialer::on_lookup>(this));
    if (!asked) finish(asked.error());
  }

  void start_accept(operation& started) {
    if (!begin(started)) return;
    if (!client) return finish(error(errc::invalid_argument, "the request was answered already"));
    const auto transports = context_->transports_for(client->scheme());
    if (!transports) return finish(transports.error());
    shake_hands(transports->front()->accept(std::move(client), *wanted_));
  }

  void close(const error& cause) override { finish(cause); }

  void on_time_limit(operation&) {
    give_up_on_attempt({errc::timed_out, text("no answer within connect_timeout (",
                                              wanted_->options.connect_timeout.count(), " ms)")});
    finish(summary());
  }

  result<address> target;
  std::unique_ptr<incoming> client;

 private:
  struct route {
    transport* way;
    endpoint peer;
    bool was_put_off = false;
  };

  bool begin(operation& started) {
    pending_ = &started;
    const error problem = wanted_ ? context_->refusal() : wanted_.error();
    if (is_set(problem)) {
      finish(problem);
      return false;
    }
    context_->add(*this);
    deadline_ = after(clock::now(), wanted_->options.connect_timeout);
    started.set_alarm(deadline_);
    return true;
  }

  void on_lookup() {
    const auto found = lookup_->take_answer();
    if (!found) return finish(found.error());
    try_endpoints(*found);
  }

  void try_endpoints(const std::vector<endpoint>& places) {
    for (transport* way : transports_) {
      for (const endpoint& peer : places) routes_.push_back({way, peer});
    }
    try_next_route();
  }

  void try_next_route() {
    if (routes_.empty()) return finish(summary());
    current_ = routes_.front();
    routes_.pop_front();
    attempt_name_ = current_.way->address_of(current_.peer);
    if (std::ranges::any_of(routes_, [this](const route& each) { return is_fallback(each); })) {
      const time_point now = clock::now();
      const auto share =
          std::min<clock::duration>((deadline_ - now) / 2, longest_wait_before_fallback);
      context_->home().set(patience_, now + share);
    }
    shake_hands(current_.way->connect(current_.peer, *wanted_));
  }

  bool is_fallback(const route& other) const {
    return other.way != current_.way && !other.was_put_off;
  }

  // This transport gets what time the others leave, in case its listener was only slow.
  void on_silence() {
    if (state_of(attempt_).has_found_listener()) return;
    give_up_on_attempt({errc::timed_out, "no answer, so the next transport was tried"});
    for (routes_.push_front(current_); !is_fallback(routes_.front()); routes_.pop_front()) {
      routes_.push_back({routes_.front().way, routes_.front().peer, true});
    }
    try_next_route();
  }

  void shake_hands(result<std::unique_ptr<link>> begun) {
    if (!begun) return on_failed_attempt(begun.error());
    attempt_ = connection_state::begin(*context_, std::move(*begun), wanted_->options,
                                       callback::to<&dialer::on_handshake>(this));
  }

  void on_handshake() {
    const error failure = state_of(attempt_).handshake_failure();
    if (is_set(failure)) return on_failed_attempt(failure);
    finish(maker::make<connection>(std::move(attempt_)));
  }

  // A listener that said no has been reached, so no other route is tried.
  void on_failed_attempt(const error& cause) {
    give_up_on_attempt(cause);
    if (cause == errc::rejected) return finish(failures_.back());
    try_next_route();
  }

  void give_up_on_attempt(const error& cause) {
    patience_.cancel();
    attempt_ = {};
    failures_.push_back(attempt_name_.empty() ? cause : concerning(attempt_name_, cause));
  }

  error summary() const { return combined(failures_); }

  void finish(result<connection> outcome) {
    context_member::unlink();
    patience_.cancel();
    lookup_.reset();
    attempt_ = {};
    client.reset();
    if (!outcome) return pending_->fail(outcome.error());
    pending_->succeed(std::move(*outcome));
  }

  std::shared_ptr<context_state> context_;
  result<settings> wanted_;
  operation* pending_ = nullptr;
  std::vector<transport*> transports_;
  std::optional<name_lookup> lookup_;
  std::deque<route> routes_;
  route current_{};
  time_point deadline_;
  timer patience_{callback::to<&dialer::on_silence>(this)};
  std::string attempt_name_;
  connection_handle attempt_;
  std::vector<error> failures_;
};

void cancel_dialing(operation& pending, urgency) {
  pending.target<dialer>().close(pending.stop_reason());
}

constexpr auto time_out = start_on<dialer, &dialer::on_time_limit>;
constexpr operation_kind connecting{"connect", start_on<dialer, &dialer::start_connect>,
                                    cancel_dialing, time_out};
constexpr operation_kind accepting{.name = "accept",
                                   .start = start_on<dialer, &dialer::start_accept>,
                                   .cancel = cancel_dialing,
                                   .on_alarm = time_out,
                                   .changes_thread = true};

op<connection> plan_for(const operation_kind& kind, const std::shared_ptr<context_state>& context,
                        std::shared_ptr<dialer> state) {
  operation_plan plan(kind, context ? &context->home() : nullptr, state.get());
  plan.more().keep_alive = std::move(state);
  return op<connection>(std::move(plan));
}

}  // namespace

op<connection> dial(std::shared_ptr<context_state> context, std::string_view address,
                    const connection_options& options) {
  auto state = std::make_shared<dialer>(context, settings::from(options));
  state->target = parse_address(address);
  return plan_for(connecting, context, std::move(state));
}

op<connection> answer(std::shared_ptr<context_state> context, std::unique_ptr<incoming> client,
                      result<settings> wanted) {
  auto state = std::make_shared<dialer>(context, std::move(wanted));
  state->client = std::move(client);
  return plan_for(accepting, context, std::move(state));
}

}  // namespace cordma::detail
