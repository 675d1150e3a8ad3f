// Against a peer in plain rdmacm that serves fewer reads at a time than we would issue.
#include <rdma/rdma_verbs.h>

#include <future>

#include <cordma/lib/address/address.hpp>
#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/base/c_handle.hpp>

#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/bed.hpp"

using namespace test;

namespace {

constexpr std::size_t read_count = 64;
constexpr std::size_t read_size = 1000;

using plain_endpoint = detail::c_handle<rdma_cm_id, rdma_destroy_ep>;

void succeed_in(const char* call, int outcome) {
  if (outcome != 0) throw std::system_error(errno, std::generic_category(), call);
}

// Its calls block.
plain_endpoint make_plain_endpoint(const std::string& address, int flags) {
  const detail::address where = must(detail::parse_address(address));
  const rdma_addrinfo hints{.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* found = nullptr;
  succeed_in(
      "rdma_getaddrinfo",
      rdma_getaddrinfo(where.host.c_str(), std::to_string(where.port).c_str(), &hints, &found));
  const detail::c_handle<rdma_addrinfo, rdma_freeaddrinfo> owned(found);
  ibv_qp_init_attr shape{.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  rdma_cm_id* made = nullptr;
  succeed_in("rdma_create_ep", rdma_create_ep(&made, found, nullptr, &shape));
  return plain_endpoint(made);
}

// Offers a readable pattern in its private data, and stays until the other side disconnects.
void serve_reads(plain_endpoint id, int (*shake_hands)(rdma_cm_id*, rdma_conn_param*),
                 std::uint8_t depth) {
  std::vector<std::byte> memory = pattern(read_count * read_size, 1);
  const detail::c_handle<ibv_mr, ibv_dereg_mr> region(
      rdma_reg_read(id.get(), memory.data(), memory.size()));
  succeed_in("rdma_reg_read", region ? 0 : -1);
  const auto advertisement =
      remote_region{reinterpret_cast<std::uintptr_t>(memory.data()), memory.size(), region->rkey}
          .to_bytes();
  rdma_conn_param terms{.private_data = advertisement.data(),
                        .private_data_len = static_cast<std::uint8_t>(advertisement.size()),
                        .responder_resources = depth,
                        .retry_count = 6};
  succeed_in("the handshake", shake_hands(id.get(), &terms));
  rdma_cm_event* end = nullptr;
  succeed_in("rdma_get_cm_event", rdma_get_cm_event(id->channel, &end));
  rdma_ack_cm_event(end);
}

task<> expect_read_depth(bed& t, connection peer, std::uint8_t depth) {
  CHECK(peer.info().read_depth == depth);
  const auto advertisement = peer.peer_private_data().first(remote_region{}.to_bytes().size());
  const remote_region far = must(remote_region::from_bytes(advertisement));
  const buffer near = t.allocate(read_count * read_size);
  std::vector<transfer> batch;
  for (std::size_t at = 0; at < near.size(); at += read_size) {
    batch.push_back({near.subslice(at, read_size), far.subregion(at, read_size)});
  }
  const result<> outcome = co_await peer.read(batch);
  if (depth == 0) {
    CHECK(outcome.error() == errc::unsupported);
    CHECK(failure_of(co_await peer.fetch_add(far, 1)) == errc::unsupported);
  } else {
    must(outcome);
    CHECK(holds_pattern(near.bytes(), near.size(), 1));
  }
  must(co_await peer.close());
}

}  // namespace

URING_CASE("reads keep to a plain server's depth, and fail at once if that is 0", bed& t) {
  for (const std::uint8_t depth : {1, 0}) {
    const plain_endpoint listening =
        make_plain_endpoint(setting("CORDMA_TEST_ADDRESS"), RAI_PASSIVE);
    succeed_in("rdma_listen", rdma_listen(listening.get(), 1));
    const detail::socket_address local(*rdma_get_local_addr(listening.get()));
    auto server = std::async(std::launch::async, [&] {
      rdma_cm_id* client = nullptr;
      succeed_in("rdma_get_request", rdma_get_request(listening.get(), &client));
      serve_reads(plain_endpoint(client), rdma_accept, depth);
    });
    const std::string address = "rdma://" + local.to_string();
    connection peer = must(co_await t.context.connect(address));
    co_await expect_read_depth(t, std::move(peer), depth);
    server.get();
  }
}

URING_CASE("reads keep to a plain client's depth, and fail at once if that is 0", bed& t) {
  listener listening = t.listen();
  const std::string address = listening.address();
  for (const std::uint8_t depth : {1, 0}) {
    auto client = std::async(std::launch::async, [&] {
      serve_reads(make_plain_endpoint(address, 0), rdma_connect, depth);
    });
    connection peer = must(co_await listening.accept());
    co_await expect_read_depth(t, std::move(peer), depth);
    client.get();
  }
}
