// The device's network interface. It is the only one that the program sees, so that no test depends
// on those of its host.
#include "tests/stand_in/interface.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <string>
#include <utility>

#include "tests/stand_in/stand_in.hpp"

namespace stand_in {
namespace {

struct listed_address : ifaddrs {
  listed_address(int family, ifaddrs* next) : ifaddrs{}, address(own_address(family)) {
    ifa_next = next;
    ifa_name = name.data();
    ifa_flags = IFF_UP;
    ifa_addr = const_cast<sockaddr*>(address.native());
  }

  std::string name = "stand_in0";
  socket_address address;
};

}  // namespace

socket_address own_address(int family) {
  return socket_address::from_numeric(family == AF_INET ? ipv4_address : ipv6_address, 0).value();
}

}  // namespace stand_in

using stand_in::listed_address;

int getifaddrs(ifaddrs** first) noexcept {
  *first = new listed_address(AF_INET, new listed_address(AF_INET6, nullptr));
  return 0;
}

void freeifaddrs(ifaddrs* first) noexcept {
  while (first != nullptr)
    delete static_cast<listed_address*>(std::exchange(first, first->ifa_next));
}
