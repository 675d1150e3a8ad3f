#include <cordma/coro/connect/connection_maker.hpp>
#include <cordma/coro/connect/context.hpp>
#include <cordma/coro/connect/listener.hpp>
#include <cordma/coro/connect/listener_state.hpp>

namespace cordma {
namespace {

using namespace detail;

constexpr op_type next_client_type{.name = "accept",
                                   .start = on_target<&listener_state::start_accept>,
                                   .serve = on_target<&listener_state::advance>};
constexpr op_type next_request_type{.name = "next_request",
                                    .start = on_target<&listener_state::start_next_request>,
                                    .serve = on_target<&listener_state::advance>};

}  // namespace

connection_request::connection_request() = default;
connection_request::connection_request(connection_request&&) noexcept = default;
connection_request& connection_request::operator=(connection_request&&) noexcept = default;
connection_request::~connection_request() = default;

connection_request::connection_request(std::unique_ptr<incoming> client,
                                       std::shared_ptr<const listener_terms> source)
    : client_(std::move(client)),
      source_(std::move(source)),
      private_data_(client_->private_data().begin(), client_->private_data().end()) {}

op<connection> connection_request::accept() {
  if (!source_) return accept(connection_options{});
  return make_accept_op(source_->context, std::move(client_), source_->wanted);
}

op<connection> connection_request::accept(connection_options options) {
  return make_accept_op(source_ ? source_->context : nullptr, std::move(client_),
                        settings::from(options));
}

op<connection> connection_request::accept(context& owner, connection_options options) {
  return make_accept_op(context_access::state_of(owner), std::move(client_),
                        settings::from(options));
}

void connection_request::reject(std::span<const std::byte> reason) {
  if (const auto client = std::move(client_)) client->reject(reason);
}

op<connection> listener::accept() { return {next_client_type, state_.target()}; }

op<connection_request> listener::next_request() { return {next_request_type, state_.target()}; }

std::string listener::address() const {
  return state_ ? state_.get<listener_state>()->local_address() : std::string();
}

void listener::close() {
  if (!state_) return;
  state_.target().owner()->call(
      [this] { state_.get<listener_state>()->close({errc::closed, "the listener was closed"}); });
}

}  // namespace cordma
