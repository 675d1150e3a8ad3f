// What the tests of the mesh share.
#pragma once

#include <map>
#include <string>

#include <cordma/mesh.hpp>

#include "tests/support/bed.hpp"

namespace test {

// A message of this size takes a credit of its own.
inline constexpr std::size_t unbundled_size = 300;

// With small queues, so that many channels fit a small locked-memory limit, and fill soon.
mesh_options small_mesh(std::size_t max_connections = 1024);
mesh open_mesh(bed& t, mesh_options options = small_mesh());
mesh open_mesh_at(bed& t, const std::string& address, mesh_options options = small_mesh());
peer_id id_of(mesh& in, const mesh& peer);

// Message n has `size` bytes of pattern n.
task<> send_numbered(mesh& from, peer_id to, std::size_t count, std::size_t size = 40);
// That many from each of that many peers, and nothing else.
task<> expect_numbered(mesh& at, std::size_t peers, std::size_t count, std::size_t size = 40);

task<> tell(mesh& from, peer_id to, std::string words);
// Gives the sender.
task<peer_id> expect_words(mesh& at, std::string words);
task<> expect_nothing(mesh& at);
// Sends numbered messages until nothing more goes, and gives how many did.
task<std::size_t> fill_up(mesh& from, peer_id to, std::size_t size = 40);

// A hello, as the docs give it.
std::string hello_from(const std::string& address, char instance, char version = 1);
// A channel to the mesh, whose end the test holds.
task<channel> pose_as_mesh(bed& t, const mesh& target, std::string address, char instance);

}  // namespace test
