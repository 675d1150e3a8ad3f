// What released programs may rely on: signatures, the order of fields, defaults and values.
// Add to this file; a line that has to change is a broken promise.
#include <array>
#include <concepts>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include <cordma/channel.hpp>
#include <cordma/device.hpp>
#include <cordma/libfabric.hpp>
#include <cordma/mesh.hpp>
#include <cordma/packet_port.hpp>

#include "tests/support/harness.hpp"

using namespace test;

namespace surface {

using std::declval, std::size_t, std::string, std::string_view, std::uint32_t, std::uint64_t;
using raw = std::span<const std::byte>;

// Never defined: arguments for the calls below, of which only the types are asked.
template <class T>
T& a();

#define GIVES(call, ...) static_assert(std::same_as<decltype(call), __VA_ARGS__>)

template <class... T>
constexpr bool move_only = ((std::is_nothrow_move_constructible_v<T> &&
                             std::is_move_assignable_v<T> && !std::is_copy_constructible_v<T>) &&
                            ...);
template <class... T>
constexpr bool may_be_empty = (std::is_default_constructible_v<T> && ...);
// GCC 12 would otherwise free them twice in `co_await f({...})`.
template <class... T>
constexpr bool plain_options =
    ((std::is_aggregate_v<T> && std::is_trivially_destructible_v<T>) && ...);

static_assert(move_only<task<>, op<void>, send_op, buffer, exposure, message, connection, listener,
                        connection_request, context, channel, mesh, device_monitor, packet_port,
                        frame_batch>);
static_assert(
    may_be_empty<error, slice, buffer, exposure, message, connection, listener, connection_request,
                 channel, mesh, device_monitor, packet_port, frame_batch>);
static_assert(plain_options<connection_options, context_options, memory_options, exposure_options,
                            channel_options, mesh_options, reactor_thread_options, packet_rule,
                            packet_port_options>);

// Errors.
static_assert(std::same_as<result<int>, boost::system::result<int, error>>);
static_assert(std::same_as<result<>, result<void>> && std::same_as<task<>, task<void>>);
static_assert(std::derived_from<failure, std::system_error>);
static_assert(std::is_convertible_v<errc, error> && std::is_convertible_v<errc, std::error_code>);
GIVES(a<const error>().code(), std::error_code);
GIVES(a<const error>().message(), string);
GIVES(a<const error>().private_data(), raw);
GIVES(a<const failure>().cause(), const error&);

// Operations and tasks.
GIVES(declval<op<int>>().timeout(1ns), op<int>);
GIVES(declval<op<int>>().timeout(1.5s), op<int>);
GIVES(declval<op<int>>().deadline(std::chrono::steady_clock::now()), op<int>);
GIVES(declval<op<int>>().stop_on(std::stop_token()), op<int>);
GIVES(declval<op<int>>().shielded(), op<int>);
GIVES(declval<op<int>>().operator co_await(), op<int>::awaiter);
GIVES(a<op<int>::awaiter>().await_suspend(std::coroutine_handle<>()), bool);
GIVES(a<op<int>::awaiter>().await_resume(), result<int>);
static_assert(std::derived_from<send_op, op<void>>);
GIVES(declval<send_op>().with_immediate(1), op<void>);
GIVES(declval<task<int>>().stop_on(std::stop_token()), task<int>);
GIVES(declval<task<int>>().shielded(), task<int>);
// It once shielded, and must not silently do nothing.
template <class Stoppable>
constexpr bool takes_empty_braces = requires { declval<Stoppable>().stop_on({}); };
static_assert(!takes_empty_braces<op<int>> && !takes_empty_braces<send_op> &&
              !takes_empty_braces<task<int>>);
GIVES(a<task<int>>().await_resume(), int);
GIVES(when_all(std::vector<task<>>()), task<>);
GIVES(when_any(std::vector<task<>>()), task<size_t>);
GIVES(when_all(declval<op<int>>(), declval<send_op>()), task<std::tuple<result<int>, result<>>>);

// Reactors.
static_assert(std::derived_from<uring_reactor, reactor> && std::has_virtual_destructor_v<reactor>);
GIVES(a<reactor>().run(declval<task<int>>()), int);
GIVES(a<reactor>().spawn(declval<task<>>(), std::stop_token()), void);
GIVES(a<reactor>().schedule(), op<void>);
GIVES(a<reactor>().sleep_for(1ms), op<void>);
GIVES(a<reactor>().readable(0), op<void>);
GIVES(a<uring_reactor>().native_handle(), int);
GIVES(a<uring_reactor>().poll(), size_t);
GIVES(task_group(a<reactor>()).spawn(declval<task<>>()), void);
GIVES(a<task_group>().request_stop(), void);
GIVES(a<task_group>().join(), task<>);
GIVES(event(a<reactor>()).wait(), op<void>);
GIVES(a<event>().set(), void);
GIVES(a<event>().reset(), void);
GIVES(semaphore(a<reactor>(), 1).acquire(), op<void>);
GIVES(a<semaphore>().release(), void);
GIVES(reactor_thread({.cpu = 0, .context = {}}).reactor(), reactor&);
GIVES(reactor_thread(std::unique_ptr<reactor>()).context(), context&);
GIVES(a<reactor_thread>().block_on(declval<task<int>>(), {}), int);
GIVES(a<reactor_thread>().block_on(declval<op<int>>(), {}), result<int>);
GIVES(a<reactor_thread>().request_stop(), void);
GIVES(a<reactor_thread>().join(), void);

// Memory.
static_assert(!std::is_convertible_v<buffer, slice> && std::is_convertible_v<const buffer&, slice>);
GIVES(a<const slice>().bytes(), std::span<std::byte>);
GIVES(a<const slice>().size(), size_t);
GIVES(a<const slice>().subslice(0, 1), slice);
GIVES(a<const buffer>().bytes(), std::span<std::byte>);
GIVES(a<const buffer>().size(), size_t);
GIVES(a<const buffer>().subslice(0, 1), slice);
GIVES((remote_region{.address = 0, .length = 0, .key = 0}.subregion(0, 1)), remote_region);
GIVES(a<const remote_region>().to_bytes(), std::array<std::byte, 24>);
GIVES(remote_region::from_bytes(raw()), result<remote_region>);
GIVES(a<const exposure>().region(), remote_region);
GIVES(a<exposure>().revoke(), op<void>);
GIVES(a<const message>().bytes(), raw);
GIVES(a<const message>().size(), size_t);
GIVES(a<const message>().immediate(), std::optional<uint32_t>);
GIVES((received{.size = 0, .immediate = 1}), received);
GIVES((transfer{.local = slice(), .remote = remote_region()}), transfer);

// Connections.
GIVES(context(a<reactor>(), {.spin = 0us}).connect("", {}), op<connection>);
GIVES(a<context>().listen("", {}), result<listener>);
GIVES(a<context>().async_listen("", {}), op<listener>);
GIVES(a<context>().allocate(1, {.numa_node = 0, .huge_pages = true}), result<buffer>);
GIVES(a<context>().register_memory(std::span<std::byte>()), result<buffer>);
GIVES(a<context>().register_read_only(std::span<const std::byte>()), result<buffer>);
GIVES(add_libfabric(a<context>()), result<>);
GIVES(a<listener>().accept(), op<connection>);
GIVES(a<listener>().next_request(), op<connection_request>);
GIVES(a<const listener>().address(), string);
GIVES(a<listener>().close(), void);
GIVES(a<const connection_request>().private_data(), raw);
GIVES(a<connection_request>().accept(), op<connection>);
GIVES(a<connection_request>().accept({.recv_depth = 1}), op<connection>);
GIVES(a<connection_request>().accept(a<context>()), op<connection>);
GIVES(a<connection_request>().reject(raw()), void);
GIVES(a<connection>().send(raw()), send_op);
GIVES(a<connection>().send(a<buffer>()), send_op);
GIVES(a<connection>().send(a<std::vector<slice>>()), send_op);
GIVES(a<connection>().recv(), op<message>);
GIVES(a<connection>().recv(a<buffer>()), op<received>);
GIVES(a<connection>().write(a<buffer>(), remote_region()), send_op);
GIVES(a<connection>().write(raw(), remote_region()), send_op);
GIVES(a<connection>().write(a<std::vector<transfer>>()), send_op);
GIVES(a<connection>().read(a<buffer>(), remote_region()), op<void>);
GIVES(a<connection>().read(a<std::vector<transfer>>()), op<void>);
GIVES(a<connection>().fetch_add(remote_region(), 1), op<uint64_t>);
GIVES(a<connection>().compare_swap(remote_region(), 1, 2), op<uint64_t>);
GIVES(a<connection>().expose(slice(), rights::read, {.from_zero = true}), op<exposure>);
GIVES(a<connection>().flush(), op<void>);
GIVES(a<connection>().close(), op<void>);
GIVES(a<connection>().abort(), void);
GIVES(a<const connection>().transport(), string_view);
GIVES(a<const connection>().stats(), connection_stats);
GIVES(a<const connection>().info(), connection_info);
GIVES(a<const connection>().peer_address(), string);
GIVES(a<const connection>().peer_private_data(), raw);
GIVES(a<const connection>().native_handle().queue_pair, ibv_qp*);
GIVES(a<const connection>().native_handle().id, rdma_cm_id*);

// Channels and meshes.
GIVES(channel::open(connection(), {}), op<channel>);
GIVES(a<channel>().send(raw()), op<void>);
GIVES(a<channel>().send(a<buffer>()), op<void>);
GIVES(a<channel>().recv(), op<message>);
GIVES(a<channel>().recv(a<buffer>()), op<received>);
GIVES(a<channel>().shutdown_send(), op<void>);
GIVES(a<channel>().close(), op<void>);
GIVES(a<channel>().abort(), void);
GIVES(a<const channel>().max_message_size(), size_t);
GIVES(a<const channel>().transport(), string_view);
GIVES(a<const channel>().peer_address(), string);
GIVES(a<const channel>().stats(), channel_stats);
static_assert(std::same_as<std::underlying_type_t<peer_id>, uint32_t>);
GIVES((envelope{.from = peer_id(), .body = message()}), envelope);
GIVES(a<envelope>().body, result<message>);
GIVES(mesh::open(a<context>(), "", {}), result<mesh>);
GIVES(mesh::async_open(a<context>(), "", {}), op<mesh>);
GIVES(a<mesh>().async_add_peer(""), op<peer_id>);
GIVES(a<const mesh>().address(), string);
GIVES(a<mesh>().add_peer(""), result<peer_id>);
GIVES(a<const mesh>().address_of(peer_id()), result<string>);
GIVES(a<mesh>().send(peer_id(), raw()), op<void>);
GIVES(a<mesh>().recv(), op<envelope>);
GIVES(a<mesh>().remove_peer(peer_id()), op<void>);
GIVES(a<const mesh>().connection_count(), size_t);
GIVES(a<mesh>().close(), op<void>);

// Devices and raw Ethernet.
GIVES(list_devices(), result<std::vector<device_identity>>);
GIVES(rdma_device::open(""), result<rdma_device>);
GIVES(a<const rdma_device>().identity().numa_node, int);
GIVES(a<const rdma_device>().attributes(), result<device_attributes>);
GIVES(a<const rdma_device>().ports(), result<std::vector<port_attributes>>);
GIVES(a<const rdma_device>().gids(), result<std::vector<gid_entry>>);
GIVES(a<const rdma_device>().raw_clock(), result<uint64_t>);
GIVES(device_monitor::open(a<reactor>(), ""), result<device_monitor>);
GIVES(a<device_monitor>().next(), op<device_change>);
GIVES(packet_port::open(a<reactor>(), "", {.mac = "", .ip = "", .udp_port = 1}, {}),
      result<packet_port>);
GIVES(a<packet_port>().recv(1), op<frame_batch>);
GIVES(a<packet_port>().send(raw()), op<void>);
GIVES(a<const packet_port>().info(), packet_port_info);
GIVES(a<const packet_port>().stats(), packet_port_stats);
GIVES(a<packet_port>().close(), void);
GIVES(a<const frame_batch>()[0].udp(), std::optional<udp_view>);
GIVES(udp_view::from_frame(raw()), std::optional<udp_view>);

#undef GIVES

// Designators must come in the order of the fields.
constexpr connection_options all_connection_options{.max_message_size = 8192,
                                                    .send_depth = 128,
                                                    .recv_depth = 32,
                                                    .private_data = {},
                                                    .connect_timeout = 5s,
                                                    .close_timeout = 5s,
                                                    .cancel_grace = 1s,
                                                    .keepalive = 5s,
                                                    .source_address = "",
                                                    .shared_receive_memory = 0};

constexpr auto scalars_of(const connection_options& given) {
  return std::tuple(given.max_message_size, given.send_depth, given.recv_depth,
                    given.connect_timeout, given.close_timeout, given.cancel_grace, given.keepalive,
                    given.source_address, given.shared_receive_memory);
}

}  // namespace surface

TEST_CASE("the defaults of the options are the released ones") {
  CHECK(surface::scalars_of({}) == surface::scalars_of(surface::all_connection_options));
  CHECK(context_options().spin == 50us);
  CHECK(context_options().transports.empty());
  CHECK(channel_options().max_message_size == 1'073'741'824);
  const mesh_options of_mesh{.connection = {}, .channel = {}};
  CHECK(of_mesh.max_connections == 1024);
  CHECK(of_mesh.max_unknown_peers == 16384);
  const packet_port_options of_port;
  CHECK(of_port.ring_frames == 4096);
  CHECK(of_port.answer_arp);
  CHECK(of_port.announce_interval == 10s);
}

TEST_CASE("the values of the enumerations are the released ones") {
  int number = 0;
  for (const errc each :
       {errc::closed, errc::peer_lost, errc::cancelled, errc::timed_out, errc::refused,
        errc::rejected, errc::unreachable, errc::address_in_use, errc::message_too_large,
        errc::access_denied, errc::no_device, errc::device_removed, errc::resource_limit,
        errc::invalid_argument, errc::unsupported, errc::protocol_error, errc::device_error}) {
    CHECK(static_cast<int>(each) == ++number);
  }
  CHECK(static_cast<int>(rights::read) == 1);
  CHECK(static_cast<int>(rights::write) == 2);
  CHECK(static_cast<int>(rights::read | rights::atomic) == 5);
  CHECK(to_string(packet_backend::af_packet) == "AF_PACKET");
  CHECK(to_string(packet_backend::raw_queue_pair) == "raw packet queue pair");
}
