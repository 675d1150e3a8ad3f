#include <cordma/coro/channel/channel.hpp>
#include <cordma/coro/channel/channel_state.hpp>

namespace cordma {

namespace detail {
namespace {

constexpr op_type sending_type(const char* name, step (*attempt)(operation&) = op_type{}.attempt) {
  return {.name = name,
          .start = on_target<&channel_state::start_send>,
          .cancel = [](operation& pending,
                       urgency how) { pending.target<channel_state>().cancel_send(pending, how); },
          .on_alarm = on_target<&channel_state::on_grace_over>,
          .attempt = attempt};
}

constexpr op_type receiving_type(step (*attempt)(operation&) = op_type{}.attempt) {
  return {
      .name = "recv",
      .start = on_target<&channel_state::start_receive>,
      .cancel = [](operation& pending,
                   urgency how) { pending.target<channel_state>().cancel_receive(pending, how); },
      .on_alarm = on_target<&channel_state::on_grace_over>,
      .serve = on_target<&channel_state::on_ready>,
      .attempt = attempt};
}

constexpr op_type channel_close_type{"close", on_target<&channel_state::start_close>};

}  // namespace

constexpr op_type channel_send_type = sending_type("send", on_target<&channel_state::attempt_send>);
constexpr op_type channel_send_slice_type = sending_type("send");
constexpr op_type channel_shutdown_type = sending_type("shutdown_send");
constexpr op_type channel_recv_type = receiving_type(on_target<&channel_state::attempt_receive>);
constexpr op_type channel_recv_into_type = receiving_type();

}  // namespace detail

using namespace detail;

channel_state* channel::state() const { return state_.get<channel_state>(); }

op<void> channel::send(slice memory) { return {channel_send_slice_type, state_.target(), memory}; }

op<received> channel::recv(slice into) { return {channel_recv_into_type, state_.target(), into}; }

op<void> channel::shutdown_send() { return {channel_shutdown_type, state_.target()}; }

op<void> channel::close() { return op<void>(channel_close_type, state_.target()).shielded(); }

void channel::abort() {
  if (state() != nullptr) state()->underlying()->request_abort();
}

std::size_t channel::max_message_size() const {
  return state() != nullptr ? state()->protocol().max_message_size() : 0;
}

std::string_view channel::transport() const {
  return state() != nullptr ? state()->underlying()->traits().transport : std::string_view();
}

std::string channel::peer_address() const {
  return state() != nullptr ? state()->underlying()->traits().peer_address : std::string();
}

channel_stats channel::stats() const {
  channel_stats copy{};
  if (state() != nullptr) state_.target().owner()->call([&] { copy = state()->stats(); });
  return copy;
}

std::size_t detail::channel_access::max_short_message(const channel& open) {
  return open.state() != nullptr ? protocol_of(open).max_short_message() : 0;
}

const channel_protocol& detail::channel_access::protocol_of(const channel& open) {
  return open.state()->protocol();
}

}  // namespace cordma
