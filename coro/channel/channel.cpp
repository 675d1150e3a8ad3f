#include <cordma/coro/channel/channel.hpp>
#include <cordma/coro/channel/channel_state.hpp>
#include <cordma/coro/channel/opener.hpp>

namespace cordma {
namespace {

using namespace detail;

template <auto Start, auto Cancel>
constexpr operation_kind kind_of(const char* name, std::size_t argument_size) {
  return {.name = name,
          .start = start_on<channel_state, Start>,
          .cancel = [](operation& pending,
                       urgency how) { (pending.target<channel_state>().*Cancel)(pending, how); },
          .on_alarm = start_on<channel_state, &channel_state::on_grace_over>,
          .argument_size = argument_size};
}

constexpr auto sending_message = kind_of<&channel_state::start_send, &channel_state::cancel_send>(
    "send", sizeof(outgoing_message));
constexpr auto shutting_down =
    kind_of<&channel_state::start_shutdown, &channel_state::cancel_send>("shutdown_send", 0);
constexpr auto borrowing_message =
    kind_of<&channel_state::start_borrow, &channel_state::cancel_receive>("recv", 0);
constexpr auto receiving_message =
    kind_of<&channel_state::start_receive, &channel_state::cancel_receive>("recv", sizeof(slice));
constexpr operation_kind closing_channel{
    .name = "close",
    .start = start_on<channel_state, &channel_state::start_close>,
    .inherits_stop = false,
    .argument_size = 0};

}  // namespace

op<channel> channel::open(connection fresh, channel_options options) {
  return open_channel(carrier::handle_of(std::move(fresh)), options);
}

channel::~channel() {
  if (state() != nullptr) state()->release_handle();
}

op<void> channel::send(std::span<const std::byte> bytes) {
  return {sending_message, target_, outgoing_message{bytes}};
}

op<void> channel::send(slice memory) {
  return {sending_message, target_, outgoing_message{memory.bytes(), memory}};
}

op<message> channel::recv() { return {borrowing_message, target_}; }

op<received> channel::recv(slice into) { return {receiving_message, target_, into}; }

op<void> channel::shutdown_send() { return {shutting_down, target_}; }

op<void> channel::close() { return {closing_channel, target_}; }

void channel::abort() {
  if (state() != nullptr) state()->wire().request_abort();
}

std::size_t channel::max_message_size() const {
  return state() != nullptr ? state()->protocol().max_message_size() : 0;
}

std::string_view channel::transport() const {
  return state() != nullptr ? state()->wire().traits().transport : std::string_view();
}

std::string channel::peer_address() const {
  return state() != nullptr ? state()->wire().traits().peer_address : std::string();
}

channel_stats channel::stats() const {
  channel_stats copy{};
  if (state() != nullptr) target_.home->call([&] { copy = state()->stats(); });
  return copy;
}

std::size_t detail::channel_access::max_short_message(const channel& open) {
  return open.state() != nullptr ? protocol_of(open).max_short_message() : 0;
}

const channel_protocol& detail::channel_access::protocol_of(const channel& open) {
  return open.state()->protocol();
}

}  // namespace cordma
