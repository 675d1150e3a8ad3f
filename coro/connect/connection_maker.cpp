#include <algorithm>
#include <deque>
#include <optional>
#include <vector>

#include <cordma/coro/connect/connection_maker.hpp>
#include <cordma/coro/connection/connection_state.hpp>
#include <cordma/coro/context/name_lookup.hpp>
#include <cordma/lib/address/address.hpp>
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
  // Handshakes run one at a time, each within connect_timeout. Success finishes the operation.
  void begin_handshake(result<std::unique_ptr<link>> begun) {
    if (!begun) return on_failed_handshake(begun.error());
    attempt_ = (new connection_state(*context_, std::move(*begun), wanted_->options,
                                     callback::to<&connection_maker::on_handshake>(this)))
                   ->make_handle();
  }

  virtual void on_failed_handshake(const error& cause) = 0;

  void finish(result<connection> outcome) {
    context_member::unlink();
    release_resources();
    attempt_ = {};
    if (!outcome) return pending_->fail(outcome.error());
    pending_->succeed(std::move(*outcome));
  }

  // Drops all else that it holds, as the operation finishes.
  virtual void release_resources() = 0;

  std::shared_ptr<context_state> context_;
  result<settings> wanted_;
  state_handle attempt_;  // of a connection_state

 private:
  void close(const error& cause) final { finish(cause); }

  void on_handshake() {
    const error failure = attempt_.get<connection_state>()->life().cause();
    if (is_set(failure)) return on_failed_handshake(failure);
    finish(maker::make<connection>(std::move(attempt_)));
  }

  operation* pending_ = nullptr;
};

// Accepts one client that waits.
class accept_op final : public connection_maker {
 public:
  accept_op(std::shared_ptr<context_state> context, result<settings> wanted,
            std::unique_ptr<incoming> client)
      : connection_maker(std::move(context), std::move(wanted)), client_(std::move(client)) {}

  void begin(operation&) override {
    if (!client_) return finish(error(errc::invalid_argument, "the request was answered already"));
    begin_handshake(context_->accept(std::move(client_), *wanted_));
  }

 private:
  void on_failed_handshake(const error& cause) override { finish(cause); }
  void release_resources() override { client_.reset(); }

  std::unique_ptr<incoming> client_;
};

constexpr op_type accepting{.name = "accept",
                            .start = connection_maker::start,
                            .cancel = connection_maker::cancel,
                            .changes_thread = true};

// A host without RDMA gives no answer at all, so the next transport cannot wait for a refusal.
constexpr std::chrono::seconds longest_wait_before_fallback{5};

// Tries each transport and address of the peer in turn, within one connect_timeout.
class connect_op final : public connection_maker {
 public:
  connect_op(std::shared_ptr<context_state> context, result<settings> wanted,
             result<address> target)
      : connection_maker(std::move(context), std::move(wanted)), address_(std::move(target)) {}

  void begin(operation& started) override {
    if (!address_) return finish(address_.error());
    const auto transports = context_->transports_for(address_->scheme);
    if (!transports) return finish(transports.error());
    transports_ = *transports;
    deadline_ = after(clock::now(), wanted_->options.connect_timeout);
    started.set_alarm(deadline_);
    if (const auto plain = without_look_up(*address_)) return try_endpoints({*plain});
    const auto asked = lookup_.emplace().start(context_->get_scheduler(), *address_,
                                               callback::to<&connect_op::on_lookup>(this));
    if (!asked) finish(asked.error());
  }

  void on_time_limit() {
    const bool is_host_silent = attempt_ && !has_found_listener();
    give_up_on_attempt(no_answer_within(wanted_->options.connect_timeout));
    if (is_host_silent) mention_untried_tcp();
    finish(combined(failures_));
  }

 private:
  struct route {
    transport* via;
    endpoint peer;
    bool was_deferred = false;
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
    if (routes_.empty()) {
      mention_untried_tcp();
      return finish(combined(failures_));
    }
    current_ = routes_.front();
    routes_.pop_front();
    attempt_name_ = current_.via->address_of(current_.peer);
    if (std::ranges::any_of(routes_, [this](const route& each) { return is_fallback(each); })) {
      const time_point now = clock::now();
      const auto share =
          std::min<clock::duration>((deadline_ - now) / 2, longest_wait_before_fallback);
      context_->get_scheduler().timers().set(fallback_timer_, now + share);
    }
    begin_handshake(current_.via->connect(current_.peer, *wanted_));
  }

  void mention_untried_tcp() {
    if (address_->scheme.empty() && !context_->transports_for("ofi+tcp")) {
      failures_.emplace_back(errc::unsupported,
                             "TCP was not tried, as it needs a call of cordma::add_libfabric");
    }
  }

  bool has_found_listener() const {
    return attempt_.get<connection_state>()->traits().has_found_listener;
  }

  bool is_fallback(const route& other) const {
    return other.via != current_.via && !other.was_deferred;
  }

  // The silent transport is tried again after the others, in case its listener was only slow.
  void on_fallback_timeout() {
    if (has_found_listener()) return;
    give_up_on_attempt({errc::timed_out, "no answer, so the next transport was tried"});
    for (routes_.push_front(current_); !is_fallback(routes_.front()); routes_.pop_front()) {
      routes_.push_back({routes_.front().via, routes_.front().peer, true});
    }
    try_next_route();
  }

  // A listener that rejected us has been reached, so no other route is tried.
  void on_failed_handshake(const error& cause) override {
    give_up_on_attempt(cause);
    if (cause == errc::rejected) return finish(failures_.back());
    try_next_route();
  }

  void give_up_on_attempt(const error& cause) {
    fallback_timer_.cancel();
    attempt_ = {};
    failures_.push_back(attempt_name_.empty() ? cause : concerning(attempt_name_, cause));
  }

  void release_resources() override {
    fallback_timer_.cancel();
    lookup_.reset();
  }

  result<address> address_;
  std::vector<transport*> transports_;
  std::optional<name_lookup> lookup_;
  std::deque<route> routes_;
  route current_{};
  time_point deadline_;
  timer fallback_timer_{callback::to<&connect_op::on_fallback_timeout>(this)};
  std::string attempt_name_;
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
      connecting, std::make_shared<connect_op>(std::move(context), settings::from(options),
                                               parse_address(address)));
}

}  // namespace cordma::detail
