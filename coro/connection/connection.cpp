#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/connection/connection_state.hpp>

namespace cordma {
namespace {

using namespace detail;

template <class Half>
void cancel_in(operation& pending, urgency how) {
  pending.target<connection_state>().cancel(pending, Half::is_posted(pending), how);
}

constexpr auto end_grace = start_on<connection_state, &connection_state::on_grace_over>;

template <class Request>
constexpr outbound_kind kind_for{
    {Request::name, start_on<connection_state, &connection_state::start_request<Request>>,
     cancel_in<outbound>, end_grace},
    [](detail::link& target, operation& pending) {
      return pending.arguments<Request>().add({target, pending});
    },
    [](operation& done, connection_stats& totals) {
      done.arguments<Request>().complete(done, totals);
    },
    [](const operation& pending, const extent& memory) {
      bool found = false;
      pending.arguments<Request>().for_each_slice(
          [&](const slice& each) { found |= slice_access::extent_of(each) == &memory; });
      return found;
    },
};

constexpr outbound_kind flushing{
    {"flush", start_on<connection_state, &connection_state::start_flush>, cancel_in<outbound>}};

constexpr operation_kind receiving{"recv",
                                   start_on<connection_state, &connection_state::start_receive>,
                                   cancel_in<inbound>, end_grace};

constexpr operation_kind closing{
    .name = "close",
    .start = start_on<connection_state, &connection_state::start_close>,
    .inherits_stop = false,
};

operation_plan plan_for(const connection_handle& state, const operation_kind& kind) {
  return state ? state->plan(kind) : operation_plan(kind, nullptr, nullptr);
}

template <class Arguments>
operation_plan plan_for(const connection_handle& state, const operation_kind& kind,
                        const Arguments& arguments) {
  operation_plan plan = plan_for(state, kind);
  plan.set_arguments(arguments);
  return plan;
}

template <class Request>
operation_plan plan_request(const connection_handle& state, const Request& request) {
  return plan_for(state, kind_for<Request>, request);
}

const link_traits& traits_of(const connection_handle& state) {
  static const link_traits none;
  return state ? state->traits() : none;
}

}  // namespace

void connection_releaser::operator()(connection_state* state) const { state->release_handle(); }

send_op connection::send(std::span<const std::byte> bytes) {
  return send_op(plan_request(state_, send_bytes{{}, bytes}));
}

send_op connection::send(slice memory) {
  return send_op(plan_request(state_, send_slices<slice>{{}, memory}));
}

send_op connection::send(std::span<const slice> parts) {
  return send_op(plan_request(state_, send_slices<std::span<const slice>>{{}, parts}));
}

op<message> connection::recv() {
  return op<message>(plan_for(state_, receiving, receive_request{{}, true}));
}

op<received> connection::recv(slice into) {
  return op<received>(plan_for(state_, receiving, receive_request{into, false}));
}

send_op connection::write(slice from, remote_region to) {
  return send_op(plan_request(state_, move_slices<work_kind::write, transfer>{{}, {from, to}}));
}

send_op connection::write(std::span<const std::byte> from, remote_region to) {
  return send_op(plan_request(state_, write_bytes{{}, from, to}));
}

send_op connection::write(std::span<const transfer> batch) {
  return send_op(
      plan_request(state_, move_slices<work_kind::write, std::span<const transfer>>{{}, batch}));
}

op<void> connection::read(slice into, remote_region from) {
  return op<void>(plan_request(state_, move_slices<work_kind::read, transfer>{{}, {into, from}}));
}

op<void> connection::read(std::span<const transfer> batch) {
  return op<void>(
      plan_request(state_, move_slices<work_kind::read, std::span<const transfer>>{{}, batch}));
}

op<std::uint64_t> connection::fetch_add(remote_region target, std::uint64_t amount) {
  return op<std::uint64_t>(
      plan_request(state_, update_atomically<work_kind::fetch_add>{{}, target, amount, 0}));
}

op<std::uint64_t> connection::compare_swap(remote_region target, std::uint64_t expected,
                                           std::uint64_t desired) {
  return op<std::uint64_t>(plan_request(
      state_, update_atomically<work_kind::compare_swap>{{}, target, expected, desired}));
}

op<exposure> connection::expose(slice memory, rights access) {
  operation_plan plan = plan_request(state_, expose_slice{{}, memory, access});
  if (state_) {
    auto granted = std::make_shared<exposure_state>();
    granted->home = std::static_pointer_cast<scheduler>(state_->home().shared_from_this());
    plan.keep_alive = std::move(granted);
  }
  return op<exposure>(std::move(plan));
}

op<void> connection::flush() { return op<void>(plan_for(state_, flushing)); }

op<void> connection::close() { return op<void>(plan_for(state_, closing)); }

void connection::abort() {
  if (state_) state_->request_abort();
}

std::string_view connection::transport() const { return traits_of(state_).transport; }

connection_info connection::info() const { return traits_of(state_).info; }

std::string connection::peer_address() const { return traits_of(state_).peer_address; }

std::span<const std::byte> connection::peer_private_data() const {
  return traits_of(state_).peer_private_data;
}

connection_stats connection::stats() const {
  connection_stats copy{};
  if (state_) state_->home().call([&] { copy = state_->stats(); });
  return copy;
}

native_handles connection::native_handle() const {
  native_handles copy;
  if (state_) state_->home().call([&] { copy = state_->native(); });
  return copy;
}

}  // namespace cordma
