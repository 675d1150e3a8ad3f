#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/connection/connection_state.hpp>

namespace cordma {
namespace {

using namespace detail;

const link_traits& traits_of(const connection_handle& state) {
  static const link_traits none;
  return state ? state_of(state).traits() : none;
}

}  // namespace

connection_handle::~connection_handle() {
  if (*this) state_of(target_).release_handle();
}

send_op connection::send(slice memory) { return plan(send_slices<slice>{{}, memory}); }

send_op connection::send(std::span<const slice> parts) {
  return plan(send_slices<std::span<const slice>>{{}, parts});
}

op<received> connection::recv(slice into) { return {receiving, state_.target(), into}; }

send_op connection::write(std::span<const std::byte> from, remote_region to) {
  return plan(write_bytes{{}, from, to});
}

send_op connection::write(std::span<const transfer> batch) {
  return plan(move_slices<direction::write, std::span<const transfer>>{{}, batch});
}

op<void> connection::read(std::span<const transfer> batch) {
  return plan<op<void>>(move_slices<direction::read, std::span<const transfer>>{{}, batch});
}

op<std::uint64_t> connection::fetch_add(remote_region target, std::uint64_t amount) {
  return plan<op<std::uint64_t>>(
      update_atomically<one_sided_kind::fetch_add>{{}, target, amount, 0});
}

op<std::uint64_t> connection::compare_swap(remote_region target, std::uint64_t expected,
                                           std::uint64_t desired) {
  return plan<op<std::uint64_t>>(
      update_atomically<one_sided_kind::compare_swap>{{}, target, expected, desired});
}

op<exposure> connection::expose(slice memory, rights access, exposure_options options) {
  auto granted = std::make_shared<exposure_state>();
  if (state_) {
    granted->sched = std::static_pointer_cast<scheduler>(state_.target().sched->shared_from_this());
  }
  operation_plan made(kind_for<expose_slice>, state_.target());
  made.set_arguments(expose_slice{{}, memory, access, options});
  made.extras.emplace(operation_plan::extra_parts{.keep_alive = std::move(granted)});
  return op<exposure>(std::move(made));
}

op<void> connection::flush() { return {flushing, state_.target()}; }

op<void> connection::close() { return {closing, state_.target()}; }

void connection::abort() {
  if (state_) state_of(state_).request_abort();
}

std::string_view connection::transport() const { return traits_of(state_).transport; }

connection_info connection::info() const { return traits_of(state_).info; }

std::string connection::peer_address() const { return traits_of(state_).peer_address; }

std::span<const std::byte> connection::peer_private_data() const {
  return traits_of(state_).peer_private_data;
}

connection_stats connection::stats() const {
  connection_stats copy{};
  if (state_) state_.target().sched->call([&] { copy = state_of(state_).stats(); });
  return copy;
}

native_handles connection::native_handle() const {
  native_handles copy;
  if (state_) state_.target().sched->call([&] { copy = state_of(state_).native(); });
  return copy;
}

}  // namespace cordma
