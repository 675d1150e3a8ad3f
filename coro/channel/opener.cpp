#include <memory>
#include <optional>

#include <cordma/coro/channel/channel_state.hpp>
#include <cordma/coro/channel/opener.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

// Once it has finished it holds nothing of the strand's, so any thread may destroy it.
class opener final : rider {
 public:
  opener(connection_handle fresh, const channel_options& options)
      : home_(fresh ? fresh.target().home->shared_from_this() : nullptr),
        fresh_(std::move(fresh)),
        options_(options) {}

  void start(operation& started) {
    pending_ = &started;
    const connection_options& given = wire_.emplace(std::move(fresh_), as_rider()).options();
    own_ = channel_terms::of(given.recv_depth, given.max_message_size, options_.max_message_size);
    if (!own_) return fail(own_.error());
    if (wire_->was_closed_here()) {
      return fail({errc::cancelled, "the connection was closed on this side, or lost its context"});
    }
    if (wire_->leases_held() != 0) {
      return fail({errc::invalid_argument, "a message of the connection is still held; drop it"});
    }
    hello_due_ = wire_->traits().is_initiator;
    started.set_alarm(after(clock::now(), given.connect_timeout));
    on_news();
  }

  void on_time_limit(operation&) {
    fail({errc::timed_out,
          text("no hello within connect_timeout (", wire_->options().connect_timeout.count(),
               " ms); both ends must call channel::open, side by side")});
  }

  void fail(error cause) {
    let_go();
    pending_->fail(std::move(cause));
  }

 private:
  rider& as_rider() { return *this; }

  void on_news() override {
    const bool is_initiator = wire_->traits().is_initiator;
    if (arrival* first = peer_ ? nullptr : wire_->take()) {
      const auto hello = maker::make<message>(*first);
      peer_ = channel_hello::read(hello.bytes(), !is_initiator);
      hello_due_ |= !is_initiator && channel_hello::is_meant(hello.bytes());
    }
    if (hello_due_) hello_due_ = !wire_->send(channel_hello::write(*own_, is_initiator));
    if (peer_ && !*peer_) return fail(peer_->error());
    if (peer_ && !hello_due_) return succeed();
    if (!wire_->has_ended()) return;
    if (wire_->cause() != errc::closed) return fail(wire_->cause());
    if (peer_) return fail({errc::peer_lost, "the peer left after its hello"});
    fail({errc::protocol_error, "the peer closed without a hello; it may be no channel"});
  }

  void close_in_background() override { fail({errc::cancelled, "the context was destroyed"}); }

  void succeed() {
    channel made = channel_state::begin(wire_->release(), {*own_, **peer_});
    let_go();
    pending_->succeed(std::move(made));
  }

  void let_go() {
    leave_queue();
    wire_.reset();
  }

  std::shared_ptr<strand> home_;  // for the operation, which outlives a failed connection
  connection_handle fresh_;
  channel_options options_;
  operation* pending_ = nullptr;
  std::optional<carrier> wire_;
  result<channel_terms> own_;
  std::optional<result<channel_terms>> peer_;
  bool hello_due_ = false;
};

constexpr operation_kind opening{
    .name = "channel::open",
    .start = start_on<opener, &opener::start>,
    .cancel = [](operation& pending,
                 urgency) { pending.target<opener>().fail(pending.stop_reason()); },
    .on_alarm = start_on<opener, &opener::on_time_limit>};

}  // namespace

op<channel> open_channel(connection_handle fresh, const channel_options& options) {
  scheduler* const home = fresh.target().home;
  return op_holding<channel>(opening, home, std::make_shared<opener>(std::move(fresh), options));
}

}  // namespace cordma::detail
