#include "tests/packet/veth_bed.hpp"

#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "tests/rdma_support/command.hpp"
#include "tests/support/process.hpp"

namespace test {
namespace {

// A process with threads cannot enter a user namespace, and a sanitizer may have started one. So
// the program starts again, as root of a namespace in which it may make networks.
[[gnu::constructor]] void enter_user_namespace(int count, char** arguments) {
  constexpr const char* mark = "CORDMA_TEST_IN_NAMESPACE";
  if (std::getenv(mark) != nullptr) return;
  ::setenv(mark, "1", 1);
  std::vector<const char*> words{"unshare", "--user", "--map-root-user", "--net", "--"};
  words.insert(words.end(), arguments, arguments + count + 1);
  ::execvp(words[0], const_cast<char* const*>(words.data()));
  std::perror("unshare");
  std::_Exit(1);
}

void require_success(long outcome, const char* call) {
  if (outcome < 0) throw std::system_error(errno, std::generic_category(), call);
}

sockaddr_in address_at(const char* ip, std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {::inet_addr(ip)}};
}

}  // namespace

std::string shell(const std::string& line) {
  return command("PATH=$PATH:/usr/sbin:/sbin; " + line).output();
}

veth_bed::veth_bed(reactor& given) : loop(given) {
  stand_in::reset();
  earlier_descriptors_ = open_descriptors();
  require_success(::unshare(CLONE_NEWNET), "unshare");
  shell(
      "ip link add name far address 02:00:00:00:00:01 mtu 9000 type veth "
      "peer name near address 02:00:00:00:00:02 mtu 9000; ip link set dev far up; "
      "ip link set dev near up");
  wait_for_link();
  shell("ip address add 192.0.2.1/24 dev far; ip route add 239.0.0.0/8 dev far");
  // veth has a queue for each core, so frames keep their order only from one.
  ::sched_getaffinity(0, sizeof earlier_cores_, &earlier_cores_);
  cpu_set_t one{};
  const int present_core = ::sched_getcpu();
  CPU_SET(present_core, &one);
  ::sched_setaffinity(0, sizeof one, &one);

  udp_ = detail::file_descriptor(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const sockaddr_in own = address_at("192.0.2.1", 4000);
  require_success(::bind(udp_.get(), reinterpret_cast<const sockaddr*>(&own), sizeof own), "bind");
  wire_ = detail::file_descriptor(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  const sockaddr_ll far{.sll_family = AF_PACKET,
                        .sll_ifindex = static_cast<int>(::if_nametoindex("far"))};
  require_success(::bind(wire_.get(), reinterpret_cast<const sockaddr*>(&far), sizeof far), "bind");
}

veth_bed::~veth_bed() {
  ::sched_setaffinity(0, sizeof earlier_cores_, &earlier_cores_);
  std::error_code ignored;
  if (!adapter_folder_.empty()) std::filesystem::remove_all(adapter_folder_, ignored);
  udp_ = {};
  wire_ = {};
  const bool destroying_could_fail = stand_in::so_far().failed_destructions != 0;
  CHECK((stand_in::destroy_abandoned() == 0 || destroying_could_fail));
  for (const auto& each : stand_in::live_objects()) FAIL_CHECK(each.second, " left: ", each.first);
  stand_in::reset();
  CHECK(open_descriptors() == earlier_descriptors_);
}

// The kernel starts a link's queue a moment later, under the lock that a change takes.
void veth_bed::wait_for_link() {
  shell(
      "for end in far near; do until ip link show dev $end | grep -q 'state UP'; do :; done; done; "
      "ip link set dev near up");
}

void veth_bed::plug_in_adapter(stand_in::capabilities offers) {
  adapter_folder_ =
      std::filesystem::temp_directory_path() / ("cordma-adapter-" + std::to_string(::getpid()));
  write_adapter_file("device/net/near/address", "02:00:00:00:00:02");
  write_adapter_file("device/net/near/dev_port", "0");
  stand_in::set_sysfs_folder(adapter_folder_);
  stand_in::offer(offers);
  injects_into_adapter_ = offers.has_raw_packets && offers.has_flow_steering;
}

void veth_bed::write_adapter_file(const std::string& path, const std::string& content) const {
  std::filesystem::create_directories((adapter_folder_ / path).parent_path());
  std::ofstream(adapter_folder_ / path) << content << '\n';
}

packet_backend veth_bed::each_backend() {
  SUBCASE("on AF_PACKET") {}
  SUBCASE("on a raw queue pair") { plug_in_adapter(); }
  return injects_into_adapter_ ? packet_backend::raw_queue_pair : packet_backend::af_packet;
}

packet_port veth_bed::open(const packet_rule& rule, const packet_port_options& options) {
  return must(packet_port::open(loop, "near", rule, options));
}

void veth_bed::inject(const frame_bytes& frame) {
  if (injects_into_adapter_) {
    stand_in::receive_frame(frame);
  } else {
    require_success(::send(wire_.get(), frame.data(), frame.size(), 0), "send");
  }
}

void veth_bed::send_udp(std::span<const std::byte> payload, std::uint16_t port, const char* ip) {
  const sockaddr_in to = address_at(ip, port);
  require_success(::sendto(udp_.get(), payload.data(), payload.size(), 0,
                           reinterpret_cast<const sockaddr*>(&to), sizeof to),
                  "sendto");
}

task<std::string> payloads_to_end(packet_port& port) {
  std::string all;
  while (!all.ends_with("end")) {
    const frame_batch batch = must(co_await port.recv());
    for (const ethernet_frame& each : batch) {
      const auto udp = each.udp();
      all += (all.empty() ? "" : " ") + (udp ? text_of(udp->payload) : "?");
    }
  }
  co_return all;
}

}  // namespace test
