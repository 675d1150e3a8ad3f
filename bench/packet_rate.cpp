// How many UDP datagrams one core receives over a veth pair, through a packet_port or recvmmsg,
// while another sends as fast as it can. It makes two network namespaces of its own for that.
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include <cordma/packet_port.hpp>

#include "examples/program.hpp"

namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr std::size_t batch_size = 64, largest_payload = 8972;
constexpr const char* receiver_ip = "192.0.2.2";
constexpr std::uint16_t receiver_port = 5000;

int checked(int outcome, const char* call) {
  if (outcome < 0) throw std::system_error(errno, std::generic_category(), call);
  return outcome;
}

void shell(const std::string& line) {
  if (std::system(("set -e; PATH=$PATH:/usr/sbin:/sbin; " + line).c_str()) != 0) {
    throw std::runtime_error("`" + line + "` failed");
  }
}

void move_to_core(std::size_t core) {
  cpu_set_t one{};
  CPU_SET(core, &one);
  checked(sched_setaffinity(0, sizeof one, &one), "sched_setaffinity");
}

// `attach` is bind or connect.
int udp_socket(int (*attach)(int, const sockaddr*, socklen_t)) {
  const int made = checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket");
  const sockaddr_in address{AF_INET, htons(receiver_port), {inet_addr(receiver_ip)}};
  checked(attach(made, reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "bind or connect");
  return made;
}

// Leaves this thread at the end `near`, and gives a socket at the other.
int make_network() {
  const uid_t user = getuid();
  checked(unshare(CLONE_NEWUSER | CLONE_NEWNET), "unshare");
  std::ofstream("/proc/self/uid_map") << "0 " + std::to_string(user) + " 1";
  const int near = checked(open("/proc/self/ns/net", O_RDONLY), "open");
  checked(unshare(CLONE_NEWNET), "unshare");
  shell("ip link add name far mtu 9000 type veth peer name near mtu 9000 netns /proc/self/fd/" +
        std::to_string(near) + "; ip address add 192.0.2.1/24 dev far; ip link set dev far up");
  const int sender = udp_socket(connect);
  checked(setns(near, CLONE_NEWNET), "setns");
  shell("ip link set dev near up");
  return sender;
}

struct datagrams {
  explicit datagrams(std::size_t size) : bytes(batch_size * size, std::byte{1}) {
    for (std::size_t index = 0; index < batch_size; ++index) {
      parts[index] = {&bytes[index * size], size};
      headers[index].msg_hdr = {.msg_iov = &parts[index], .msg_iovlen = 1};
    }
  }

  std::vector<std::byte> bytes;
  std::array<iovec, batch_size> parts{};
  std::array<mmsghdr, batch_size> headers{};
};

// Counts for a second, after a warm-up.
class meter {
 public:
  explicit meter(std::size_t size) : size_(size) {}

  void add(std::span<const std::byte> payload) {
    if (payload.size() != size_ || payload.front() != std::byte{1}) {
      throw std::runtime_error("a datagram arrived changed");
    }
    ++count_;
  }

  bool is_done() {
    const auto now = steady_clock::now();
    if (!warm_ && count_ >= 10'000) {
      warm_ = true;
      start_ = now;
      count_ = 0;
    }
    if (!warm_ || now - start_ < 1s) return false;
    std::cout << (now - start_) / 1.0ns / static_cast<double>(count_) << " ns for each datagram\n";
    return true;
  }

 private:
  std::size_t size_;
  std::size_t count_ = 0;
  bool warm_ = false;
  steady_clock::time_point start_;
};

cordma::task<> receive_frames(cordma::packet_port& port, meter& counted) {
  while (!counted.is_done()) {
    const cordma::frame_batch batch = (co_await port.recv(batch_size)).value();
    for (const cordma::ethernet_frame& each : batch) counted.add(each.udp().value().payload);
  }
}

void receive_datagrams(int receiver, std::size_t size, meter& counted) {
  const int room = 32 << 20;  // The kernel holds it to net.core.rmem_max.
  checked(setsockopt(receiver, SOL_SOCKET, SO_RCVBUF, &room, sizeof room), "setsockopt");
  datagrams got(size);
  while (!counted.is_done()) {
    const int count = checked(
        recvmmsg(receiver, got.headers.data(), batch_size, MSG_WAITFORONE, nullptr), "recvmmsg");
    for (int index = 0; index < count; ++index) {
      counted.add({&got.bytes[index * size], got.headers[index].msg_len});
    }
  }
}

// The thread starts on the sender's core, and this one then moves to the receiver's.
std::jthread start_sending(int sender, std::size_t size, std::array<std::size_t, 2> cores) {
  move_to_core(cores[1]);
  std::jthread sending([=](const std::stop_token& stop) {
    datagrams sent(size);
    while (!stop.stop_requested()) sendmmsg(sender, sent.headers.data(), batch_size, 0);
  });
  move_to_core(cores[0]);
  return sending;
}

void measure(const std::string& way, std::size_t size, std::array<std::size_t, 2> cores) {
  if (size == 0 || size > largest_payload)
    throw std::runtime_error("--size must be from 1 to 8972");
  const int sender = make_network();
  meter counted(size);
  if (way == "recvmmsg") {
    shell(std::string("ip address add ") + receiver_ip + "/24 dev near");
    const int receiver = udp_socket(bind);
    const std::jthread sending = start_sending(sender, size, cores);
    return receive_datagrams(receiver, size, counted);
  }
  const auto reactor = example::any_reactor();
  auto port =
      cordma::packet_port::open(*reactor, "near", {.ip = receiver_ip, .udp_port = receiver_port})
          .value();
  const std::jthread sending = start_sending(sender, size, cores);
  reactor->run(receive_frames(port, counted));
}

}  // namespace

int main(int argc, char** argv) {
  std::string way;
  std::size_t size = 8192;
  std::array<std::size_t, 2> cores{0, 1};
  example::program program("Measures the rate at which UDP is received over a veth pair.");
  program.choice("way", way, {"port", "recvmmsg"}, "How to receive");
  program.option("--size", size, "The bytes of payload in each datagram");
  program.option("--receiver-core", cores[0], "Where the receiver runs");
  program.option("--sender-core", cores[1], "Where the sender runs");
  return program.run(argc, argv, [&] { measure(way, size, cores); });
}
