// What a mesh says of itself, and what its peers make of that.
#include <cordma/lib/mesh/directory.hpp>
#include <cordma/lib/mesh/hello.hpp>

#include "tests/support/harness.hpp"

namespace {

using cordma::detail::mesh_directory;
using cordma::detail::mesh_hello;

std::vector<cordma::detail::socket_address> made_up_host() {
  return {*cordma::detail::socket_address::from_numeric("192.0.2.1", 0)};
}

cordma::detail::address written_as(std::string_view written) {
  return test::must(cordma::detail::parse_address(written));
}

}  // namespace

TEST_CASE("a mesh's greeting has these bytes") {
  using namespace std::string_view_literals;
  const auto first = "cordmesh\1\0\1\0\x08\7\6\5\4\3\2\1shm://a"sv;
  CHECK(test::text_of(mesh_hello{mesh_hello::type::hello, 0x0102030405060708, "shm://a"}.write()) ==
        first);
  const mesh_hello read = test::must(mesh_hello::read(test::bytes_of(first), true));
  CHECK(read.instance == 0x0102030405060708);
  CHECK(read.address == "shm://a");
  using enum mesh_hello::type;
  for (const auto& [kind, code] : {std::pair{accept, '\2'}, {later, '\3'}, {no_room, '\4'}}) {
    const std::string answer =
        std::string("cordmesh\1\0"sv) + code + std::string("\0\x09\0\0\0\0\0\0\0"sv);
    CHECK(test::text_of(mesh_hello{kind, 9}.write()) == answer);
    CHECK(test::must(mesh_hello::read(test::bytes_of(answer), false)).kind == kind);
    CHECK(!mesh_hello::read(test::bytes_of(answer), true));
    CHECK(!mesh_hello::read(test::bytes_of(answer + "x"), false));
  }
  for (std::size_t size = 0; size < mesh_hello::header_size; ++size) {
    CHECK(!mesh_hello::read(test::bytes_of(first.substr(0, size)), true));
  }
  CHECK(!mesh_hello::read(test::bytes_of(first), false));
  const std::string longest = std::string(first.substr(0, 20)) + std::string(128, 'a');
  CHECK(mesh_hello::read(test::bytes_of(longest), true).has_value());
  CHECK(!mesh_hello::read(test::bytes_of(longest + "a"), true));
}

TEST_CASE("a mesh's directory takes each spelling of an address for the same") {
  mesh_directory names(made_up_host);
  names.add(1, written_as("192.0.2.9:7"));
  names.add(2, written_as("[2001:db8::1]:7"));
  names.add(3, written_as("0.0.0.0:8"));
  names.add(4, written_as("192.0.2.1:9"));
  names.add(5, written_as("Node:7"));
  names.add(6, written_as("shm://node"));
  names.add(7, written_as("127.0.0.1:10"));
  names.add(8, written_as("[::]:11"));
  names.add(9, written_as("[::1]:12"));
  const std::pair<const char*, unsigned> spellings[] = {{" RDMA://192.0.2.9:007 ", 1},
                                                        {"[::ffff:c000:209]:7", 1},
                                                        {"[2001:DB8:0:0::0001]:7", 2},
                                                        {"127.0.0.1:8", 3},
                                                        {"192.0.2.1:8", 3},
                                                        {"[::]:8", 3},
                                                        {"[::1]:8", 0},
                                                        {"[::1]:11", 8},
                                                        {"127.0.0.1:11", 8},
                                                        {"0.0.0.0:11", 8},
                                                        {"0.0.0.0:12", 0},
                                                        {"[::]:12", 9},
                                                        {"0.0.0.0:9", 4},
                                                        {"rdma://nODE:7", 5},
                                                        {"SHM://node", 6},
                                                        {"192.0.2.9:8", 0},
                                                        {"127.0.0.1:9", 0},
                                                        {"0.0.0.0:7", 0},
                                                        {"shm://Node", 0},
                                                        {"0.0.0.0:10", 7}};
  for (const auto& each : spellings) {
    INFO(std::string(each.first));
    CHECK(names.find(written_as(each.first)).value_or(0) == each.second);
  }
  const std::vector places{*without_look_up(written_as("192.0.2.9:7"))};
  CHECK(names.find(written_as("other:7"), places) == 1);
  names.add(1, written_as("other:7"), places);
  names.remove(1);
  CHECK(!names.find(written_as("other:7")));
  CHECK(!names.find(written_as("192.0.2.9:7")));
}

TEST_CASE("what a caller says of its address is checked, and completed from its connection") {
  const mesh_directory names(made_up_host);
  const auto located = [&](const char* claimed, const char* seen) -> std::string {
    const auto where = names.locate_client(claimed, seen);
    if (!where) return "refused";
    return *where ? to_string(**where) : "nowhere";
  };
  CHECK(located("192.0.2.8:7", "rdma://192.0.2.9:50000") == "192.0.2.8:7");
  CHECK(located("rdma://0.0.0.0:7", "rdma://192.0.2.9:50000") == "rdma://192.0.2.9:7");
  CHECK(located("[::]:7", "rdma://[::ffff:192.0.2.9]:50000") == "192.0.2.9:7");
  CHECK(located("0.0.0.0:7", "rdma://192.0.2.1:50000") == "0.0.0.0:7");
  CHECK(located("0.0.0.0:7", "shm://127.0.0.1:5#1") == "0.0.0.0:7");
  CHECK(located("shm://name", "shm:///run/socket#1") == "shm://name");
  CHECK(located("[fe80::9%theirs0]:7", "rdma://[fe80::9%1]:50000") == "[fe80::9%1]:7");
  CHECK(located("shm:///run/socket", "rdma://192.0.2.9:50000") == "nowhere");
  CHECK(located("127.0.0.1:7", "rdma://192.0.2.9:50000") == "nowhere");
  CHECK(located("0.0.0.0:7", "rdma://[2001:db8::9]:50000") == "nowhere");
  for (const char* bad : {"", "name:7", "192.0.2.8:0", "192.0.2.8", "]%:7"}) {
    CHECK(located(bad, "rdma://[fe80::9%1]:50000") == "refused");
  }
}
