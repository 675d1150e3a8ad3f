#include <cordma/coro/rpc/server.hpp>
#include <cordma/coro/rpc/server_call.hpp>

namespace cordma {
namespace {

using namespace detail;

constexpr op_type transfer_type(const char* name) {
  return {.name = name,
          .start = on_target<&server_call::start_transfer>,
          .cancel =
              [](operation& pending, urgency how) {
                pending.progress<server_transfer*>()->stop(pending.stop_reason(), how);
              },
          .on_alarm =
              [](operation& pending) { pending.progress<server_transfer*>()->on_grace_over(); }};
}

constexpr op_type read_in_type = transfer_type("request::read");
constexpr op_type write_out_type = transfer_type("request::write");
constexpr op_type reply_type{"reply", on_target<&server_call::start_reply>,
                             server_call::cancel_reply};

server_call::header header_of(const state_handle& state) {
  return state ? state.get<server_call>()->given() : server_call::header{.deadline = never};
}

}  // namespace

namespace rpc {

std::span<const std::byte> request::bytes() const {
  return state_ ? state_.get<server_call>()->bytes() : std::span<const std::byte>();
}

std::size_t request::in_size() const { return header_of(state_).in_size; }

std::size_t request::out_size() const { return header_of(state_).out_size; }

op<void> request::read(slice into, std::uint64_t offset) {
  return {read_in_type, state_.target(), transfer_arguments{into, offset, false}};
}

op<void> request::write(slice from, std::uint64_t offset) {
  return {write_out_type, state_.target(), transfer_arguments{from, offset, true}};
}

op<void> request::reply(std::span<const std::byte> bytes) {
  return {reply_type, state_.target(), bytes};
}

void request::fail(std::string_view text) {
  if (state_)
    state_.target().owner()->call([&] { state_.get<server_call>()->fail_for_handler(text); });
}

std::string request::peer_address() const {
  return state_ ? state_.get<server_call>()->peer_address() : std::string();
}

std::size_t request::context_index() const { return header_of(state_).context_index; }

std::optional<std::chrono::steady_clock::time_point> request::deadline() const {
  const time_point due = header_of(state_).deadline;
  return due != never ? std::optional(due) : std::nullopt;
}

}  // namespace rpc
}  // namespace cordma
