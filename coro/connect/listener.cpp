#include <cordma/coro/connect/accept_op.hpp>
#include <cordma/coro/connect/context.hpp>
#include <cordma/coro/connect/listener.hpp>
#include <cordma/coro/connect/listener_state.hpp>

namespace cordma {
namespace {

using namespace detail;

constexpr operation_kind awaiting_client{"accept",
                                         start_on<listener_state, &listener_state::start_accept>};
constexpr operation_kind awaiting_request{
    "next_request", start_on<listener_state, &listener_state::start_next_request>};

scheduler* scheduler_of(const std::shared_ptr<listener_state>& state) {
  return state ? &state->context()->get_scheduler() : nullptr;
}

}  // namespace

connection_request::connection_request() = default;
connection_request::connection_request(connection_request&&) noexcept = default;
connection_request& connection_request::operator=(connection_request&&) noexcept = default;
connection_request::~connection_request() = default;

connection_request::connection_request(std::unique_ptr<incoming> client,
                                       std::shared_ptr<const listener_state> source)
    : client_(std::move(client)),
      source_(std::move(source)),
      private_data_(client_->private_data().begin(), client_->private_data().end()) {}

op<connection> connection_request::accept() {
  if (!source_) return accept(connection_options{});
  return answer(source_->context(), std::move(client_), source_->wanted());
}

op<connection> connection_request::accept(connection_options options) {
  return answer(source_ ? source_->context() : nullptr, std::move(client_),
                settings::from(options));
}

op<connection> connection_request::accept(context& owner, connection_options options) {
  return answer(context_access::state_of(owner), std::move(client_), settings::from(options));
}

void connection_request::reject(std::span<const std::byte> reason) {
  if (const auto client = std::move(client_)) client->reject(reason);
}

listener::~listener() {
  if (state_) state_->release_handle();
}

op<connection> listener::accept() {
  return op_holding<connection>(awaiting_client, scheduler_of(state_), state_);
}

op<connection_request> listener::next_request() {
  return op_holding<connection_request>(awaiting_request, scheduler_of(state_), state_);
}

std::string listener::address() const { return state_ ? state_->local_address() : std::string(); }

void listener::close() {
  if (!state_) return;
  state_->context()->get_scheduler().call(
      [this] { state_->close({errc::closed, "the listener was closed"}); });
}

}  // namespace cordma
