#include <memory>
#include <optional>

#include <cordma/coro/channel/channel_state.hpp>
#include <cordma/coro/channel/opener.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

// Once it has finished it holds nothing of the strand's, so any thread may destroy it.
class opener final : upper_protocol {
 public:
  opener(connection_handle fresh, const channel_options& options)
      : scheduler_(fresh ? fresh.target().sched->shared_from_this() : nullptr),
        fresh_(std::move(fresh)),
        options_(options) {}

  void start(operation& started) {
    pending_ = &started;
    const connection_options& given =
        connection_.emplace(std::move(fresh_), as_upper_protocol()).options();
    own_ = channel_terms::of(given.recv_depth, given.max_message_size, options_.max_message_size);
    if (!own_) return fail(own_.error());
    if (connection_->was_closed_here()) {
      return fail({errc::cancelled, "the connection was closed on this side, or lost its context"});
    }
    if (connection_->leases_held() != 0) {
      return fail({errc::invalid_argument, "a message of the connection is still held; drop it"});
    }
    hello_due_ = connection_->traits().is_initiator;
    started.set_alarm(after(clock::now(), given.connect_timeout));
    on_ready();
  }

  void on_time_limit(operation&) {
    fail({errc::timed_out,
          text("no hello within connect_timeout (", connection_->options().connect_timeout.count(),
               " ms); both ends must call channel::open, side by side")});
  }

  void fail(error cause) {
    release_resources();
    pending_->fail(std::move(cause));
  }

 private:
  upper_protocol& as_upper_protocol() { return *this; }

  void on_ready() override {
    const bool is_initiator = connection_->traits().is_initiator;
    if (receive_slot* first = peer_ ? nullptr : connection_->take()) {
      const auto hello = maker::make<message>(*first);
      peer_ = channel_hello::read(hello.bytes(), !is_initiator);
      hello_due_ |= !is_initiator && channel_hello::is_meant(hello.bytes());
    }
    if (hello_due_) hello_due_ = !connection_->send(channel_hello::write(*own_, is_initiator));
    if (peer_ && !*peer_) return fail(peer_->error());
    if (peer_ && !hello_due_) return succeed();
    if (!connection_->has_ended()) return;
    if (connection_->cause() != errc::closed) return fail(connection_->cause());
    if (peer_) return fail({errc::peer_lost, "the peer left after its hello"});
    fail({errc::protocol_error, "the peer closed without a hello; it may be no channel"});
  }

  void close_in_background() override { fail({errc::cancelled, "the context was destroyed"}); }

  void succeed() {
    channel made = channel_state::begin(connection_->release(), {*own_, **peer_});
    release_resources();
    pending_->succeed(std::move(made));
  }

  void release_resources() {
    leave_queue();
    connection_.reset();
  }

  std::shared_ptr<strand> scheduler_;  // for the operation, which outlives a failed connection
  connection_handle fresh_;
  channel_options options_;
  operation* pending_ = nullptr;
  std::optional<connection_access> connection_;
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
  scheduler* const sched = fresh.target().sched;
  return op_holding<channel>(opening, sched, std::make_shared<opener>(std::move(fresh), options));
}

}  // namespace cordma::detail
