#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <stdexcept>

#include "bench/common/pacer.hpp"
#include "bench/reference/references.hpp"
#include "bench/reference/two_cores.hpp"

namespace bench {
namespace {

using bare_message = std::array<char, message_size>;

// False once the peer has hung up.
bool spin_for_message(int socket, bare_message& into) {
  for (std::size_t filled = 0; filled != into.size();) {
    const ssize_t count = ::recv(socket, &into[filled], into.size() - filled, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN)) return false;
    if (count > 0) filled += count;
  }
  return true;
}

timing call_and_spin(int socket, std::chrono::nanoseconds time) {
  bare_message bytes{};
  std::uint64_t count = 0;
  pacer pace(time);
  do {
    ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (!spin_for_message(socket, bytes)) throw std::runtime_error("the server has hung up");
    count += 2;
  } while (pace.goes_on());
  return {count, pace.elapsed()};
}

}  // namespace

// Asio only makes the connection. The sockets then leave its epoll set.
timing time_bare_tcp(std::chrono::nanoseconds time) {
  using boost::asio::ip::tcp;
  boost::asio::io_context io;
  tcp::acceptor acceptor(io, {boost::asio::ip::address_v4::loopback(), 0});
  tcp::socket dialed(io);
  dialed.connect(acceptor.local_endpoint());
  tcp::socket accepted = acceptor.accept();
  for (tcp::socket* each : {&dialed, &accepted}) each->set_option(tcp::no_delay(true));
  const int client = dialed.release(), server = accepted.release();
  timing found{};
  run_on_two_cores(
      [&] {
        for (bare_message bytes; spin_for_message(server, bytes);) {
          ::send(server, bytes.data(), bytes.size(), MSG_NOSIGNAL);
        }
        ::close(server);
      },
      [&] {
        call_and_spin(client, time / 10);
        found = call_and_spin(client, time);
        ::close(client);
      });
  return found;
}

}  // namespace bench
