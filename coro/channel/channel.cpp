#include <cordma/coro/channel/channel.hpp>
#include <cordma/coro/channel/channel_state.hpp>
#include <cordma/coro/channel/opener.hpp>

namespace cordma {

using namespace detail;

op<channel> channel::open(connection fresh, channel_options options) {
  return open_channel(connection_access::handle_of(std::move(fresh)), options);
}

channel::~channel() {
  if (state() != nullptr) state()->release_handle();
}

op<void> channel::send(slice memory) { return {channel_kinds::send_slice, target_, memory}; }

op<received> channel::recv(slice into) { return {channel_kinds::receive, target_, into}; }

op<void> channel::shutdown_send() { return {channel_kinds::shut_down, target_}; }

op<void> channel::close() { return {channel_kinds::close, target_}; }

void channel::abort() {
  if (state() != nullptr) state()->lower().request_abort();
}

std::size_t channel::max_message_size() const {
  return state() != nullptr ? state()->protocol().max_message_size() : 0;
}

std::string_view channel::transport() const {
  return state() != nullptr ? state()->lower().traits().transport : std::string_view();
}

std::string channel::peer_address() const {
  return state() != nullptr ? state()->lower().traits().peer_address : std::string();
}

channel_stats channel::stats() const {
  channel_stats copy{};
  if (state() != nullptr) target_.sched->call([&] { copy = state()->stats(); });
  return copy;
}

std::size_t detail::channel_access::max_short_message(const channel& open) {
  return open.state() != nullptr ? protocol_of(open).max_short_message() : 0;
}

const channel_protocol& detail::channel_access::protocol_of(const channel& open) {
  return open.state()->protocol();
}

}  // namespace cordma
