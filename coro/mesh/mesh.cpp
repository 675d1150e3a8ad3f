#include <cordma/coro/mesh/mesh.hpp>
#include <cordma/coro/mesh/mesh_state.hpp>
#include <cordma/lib/channel/hello.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma {
namespace {

using namespace detail;

constexpr op_type mesh_send_type{
    .name = "send",
    .start = on_target<&mesh_state::start_send>,
    .cancel = [](operation& pending, urgency) { mesh_peer::cancel_send(pending); }};
constexpr op_type mesh_recv_type{.name = "recv",
                                 .start = on_target<&mesh_state::start_receive>,
                                 .serve = on_target<&mesh_state::advance>};
constexpr op_type remove_peer_type{"remove_peer", on_target<&mesh_state::start_remove>};
constexpr op_type mesh_close_type{"close", on_target<&mesh_state::start_close>};

result<state_handle> open_mesh(context& owner, std::string_view listen_address,
                               const mesh_options& options) {
  if (options.max_connections == 0) {
    return error(errc::invalid_argument, "max_connections must be at least 1");
  }
  const connection_options& given = options.connection;
  const auto terms =
      channel_terms::of(given.recv_depth, given.max_message_size, options.channel.max_message_size);
  if (!terms) return terms.error();
  auto listening = owner.listen(listen_address, given);
  if (!listening) return listening.error();
  const std::size_t hello_size = mesh_hello::header_size + listening->address().size();
  if (hello_size > given.max_message_size) {
    return error(errc::invalid_argument,
                 text("this address needs a connection.max_message_size of at least ", hello_size));
  }
  auto* const state =
      new mesh_state(context_access::state_of(owner), std::move(*listening), options);
  state->get_scheduler().call([&] { state->begin(); });
  return state->make_handle();
}

}  // namespace

result<mesh> mesh::open(context& owner, std::string_view listen_address, mesh_options options) {
  auto state = open_mesh(owner, listen_address, options);
  if (!state) return error_access::during("mesh::open", state.error());
  return mesh(std::move(*state));
}

std::string mesh::address() const {
  return state_ ? state_.get<mesh_state>()->terms().address : std::string();
}

result<peer_id> mesh::add_peer(std::string_view address) {
  auto added = state_ ? state_.get<mesh_state>()->add_peer(address)
                      : error(errc::invalid_argument, "the mesh is empty or moved from");
  if (!added) return error_access::during("add_peer", added.error());
  return added;
}

result<std::string> mesh::address_of(peer_id peer) const {
  auto found = state_ ? state_.get<mesh_state>()->address_of(peer)
                      : error(errc::invalid_argument, "the mesh is empty or moved from");
  if (!found) return error_access::during("address_of", found.error());
  return found;
}

op<void> mesh::send(peer_id to, std::span<const std::byte> bytes) {
  return {mesh_send_type, state_.target(), mesh_send{bytes, to}};
}

op<envelope> mesh::recv() { return {mesh_recv_type, state_.target()}; }

op<void> mesh::remove_peer(peer_id peer) {
  return op<void>(remove_peer_type, state_.target(), peer).shielded();
}

op<void> mesh::close() { return op<void>(mesh_close_type, state_.target()).shielded(); }

std::size_t mesh::connection_count() const {
  return state_ ? state_.get<mesh_state>()->connection_count() : 0;
}

}  // namespace cordma
