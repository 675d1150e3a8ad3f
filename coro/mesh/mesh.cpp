#include <cordma/coro/mesh/mesh.hpp>
#include <cordma/coro/mesh/mesh_state.hpp>
#include <cordma/lib/channel/hello.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma {
namespace {

using namespace detail;

constexpr operation_kind sending_to_peer{
    .name = "send",
    .start = start_on<mesh_state, &mesh_state::start_send>,
    .cancel = [](operation& pending, urgency) { mesh_peer::cancel_send(pending); },
    .argument_size = sizeof(mesh_send)};
constexpr operation_kind receiving_envelope{
    .name = "recv", .start = start_on<mesh_state, &mesh_state::start_receive>, .argument_size = 0};
constexpr operation_kind removing_peer{.name = "remove_peer",
                                       .start = start_on<mesh_state, &mesh_state::start_remove>,
                                       .inherits_stop = false,
                                       .argument_size = sizeof(peer_id)};
constexpr operation_kind closing_mesh{.name = "close",
                                      .start = start_on<mesh_state, &mesh_state::start_close>,
                                      .inherits_stop = false,
                                      .argument_size = 0};

result<std::shared_ptr<mesh_state>> open_mesh(context& owner, std::string_view listen_address,
                                              const mesh_options& options) {
  if (options.max_connections == 0) {
    return error(errc::invalid_argument, "max_connections must be at least 1");
  }
  const connection_options& transport_options = options.connection;
  const auto terms =
      channel_terms::of(transport_options.recv_depth, transport_options.max_message_size,
                        options.channel.max_message_size);
  if (!terms) return terms.error();
  auto listening = owner.listen(listen_address, transport_options);
  if (!listening) return listening.error();
  const std::size_t hello_size = mesh_greeting::header_size + listening->address().size();
  if (hello_size > transport_options.max_message_size) {
    return error(errc::invalid_argument,
                 text("this address needs a connection.max_message_size of at least ", hello_size));
  }
  const std::shared_ptr<context_state>& sched = context_access::state_of(owner);
  auto state = std::make_shared<mesh_state>(sched, std::move(*listening), options);
  sched->get_scheduler().call([&] { state->begin(); });
  return state;
}

}  // namespace

result<mesh> mesh::open(context& owner, std::string_view listen_address, mesh_options options) {
  auto state = open_mesh(owner, listen_address, options);
  if (!state) return error_access::during("mesh::open", state.error());
  return mesh(std::move(*state));
}

mesh::~mesh() {
  if (state_) state_->release_handle();
}

const operation_target& mesh::target() const { return state_ ? state_->target() : no_target; }

std::string mesh::address() const { return state_ ? state_->terms().address : std::string(); }

result<peer_id> mesh::add_peer(std::string_view address) {
  auto added = state_ ? state_->add_peer(address)
                      : error(errc::invalid_argument, "the mesh is empty or moved from");
  if (!added) return error_access::during("add_peer", added.error());
  return added;
}

result<std::string> mesh::address_of(peer_id peer) const {
  auto found = state_ ? state_->address_of(peer)
                      : error(errc::invalid_argument, "the mesh is empty or moved from");
  if (!found) return error_access::during("address_of", found.error());
  return found;
}

op<void> mesh::send(peer_id to, std::span<const std::byte> bytes) {
  return {sending_to_peer, target(), mesh_send{bytes, to}};
}

op<envelope> mesh::recv() { return {receiving_envelope, target()}; }

op<void> mesh::remove_peer(peer_id peer) { return {removing_peer, target(), peer}; }

op<void> mesh::close() { return {closing_mesh, target()}; }

std::size_t mesh::connection_count() const { return state_ ? state_->connection_count() : 0; }

}  // namespace cordma
