// Order, fairness and bounds.
#include <thread>

#include "tests/mesh/meshes.hpp"
#include "tests/support/counting.hpp"

using namespace test;

namespace {

std::vector<mesh> open_meshes(bed& t, std::size_t count, mesh_options options = small_mesh()) {
  std::vector<mesh> all;
  while (all.size() < count) all.push_back(open_mesh(t, options));
  return all;
}

// Each message goes to every peer before the next does, so that channels keep falling idle.
task<> send_in_rounds(mesh& from, std::vector<mesh>& to, std::size_t count, std::size_t size = 40) {
  for (std::size_t number = 0; number < count; ++number) {
    const auto bytes = pattern(size, number);
    for (const mesh& each : to) must(co_await from.send(id_of(from, each), bytes));
  }
}

task<> exchange(mesh& own, peer_id other, std::size_t count) {
  return when_all(tasks(send_numbered(own, other, count), expect_numbered(own, 1, count)));
}

}  // namespace

TASK_CASE("messages of any size arrive whole, also at oneself", bed& t) {
  mesh_options options = small_mesh();
  options.channel.max_message_size = 100'000;
  mesh wide = open_mesh(t), narrow = open_mesh(t, options);
  const std::vector<std::byte> too_large(100'001);
  for (mesh* from : {&wide, &narrow}) {
    const peer_id to = id_of(*from, narrow);
    CHECK(failure_of(co_await from->send(to, too_large)) == errc::message_too_large);
    for (const std::size_t size : {0, 1, 1020, 1021, 100'000}) {
      co_await when_all(
          tasks(send_numbered(*from, to, 2, size), expect_numbered(narrow, 1, 2, size)));
    }
  }
  CHECK(narrow.connection_count() == 1);
}

TASK_CASE("two that connect at once end with one channel", bed& t) {
  for (int head_start = 0; head_start < 6; ++head_start) {
    mesh left = open_mesh(t), right = open_mesh(t);
    const auto later = [&]() -> task<> {
      for (int turn = 0; turn < head_start * head_start; ++turn) must(co_await t.loop.schedule());
      co_await exchange(right, id_of(right, left), 20);
    };
    co_await when_all(tasks(exchange(left, id_of(left, right), 20), later()));
    CHECK(left.connection_count() == 1);
    CHECK(right.connection_count() == 1);
    co_await expect_nothing(left);
    co_await expect_nothing(right);
  }
}

TASK_CASE("the longest-idle channel is closed, unnoticed, and comes back on demand", bed& t) {
  mesh hub = open_mesh(t, small_mesh(2));
  std::vector<mesh> spokes = open_meshes(t, 3);
  for (const int next : {0, 1, 0, 2}) {
    co_await tell(hub, id_of(hub, spokes[next]), "hello");
    co_await expect_words(spokes[next], "hello");
    CHECK(hub.connection_count() <= 2);
  }
  co_await until(t.loop, [&] { return spokes[1].connection_count() == 0; });
  CHECK(spokes[0].connection_count() == 1);
  co_await expect_nothing(spokes[1]);
  co_await tell(spokes[1], id_of(spokes[1], hub), "back");
  CHECK(co_await expect_words(hub, "back") == id_of(hub, spokes[1]));
  co_await until(t.loop, [&] { return spokes[0].connection_count() == 0; });
  CHECK(hub.connection_count() == 2);
}

TASK_CASE("order holds while closes cross with sends, among more busy peers than the limit",
          bed& t) {
  constexpr std::size_t count = 6, size = 3000;
  std::vector<mesh> all = open_meshes(t, 4, small_mesh(2));
  std::vector<task<>> work;
  for (mesh& each : all) {
    work.push_back(send_in_rounds(each, all, count, size));
    work.push_back(expect_numbered(each, all.size(), count, size));
  }
  co_await when_all(std::move(work));
  for (mesh& each : all) {
    co_await until(t.loop, [&] { return each.connection_count() <= 2; });
    co_await expect_nothing(each);
  }
}

TASK_CASE("channels close and come back while nobody receives", bed& t) {
  constexpr std::size_t count = 5;
  std::vector<mesh> all = open_meshes(t, 3, small_mesh(1));
  for (mesh& each : all) co_await send_in_rounds(each, all, count);
  for (mesh& each : all) {
    co_await until(t.loop, [&] { return each.connection_count() <= 1; });
    co_await expect_numbered(each, all.size(), count);
  }
}

TASK_CASE("once channels come and go, messages are copies, and allocate nothing", bed& t) {
  mesh keeper = open_mesh(t), sender = open_mesh(t);
  co_await tell(sender, id_of(sender, keeper), "first");
  co_await expect_words(keeper, "first");
  must(co_await sender.remove_peer(id_of(sender, keeper)));
  const peer_id to = id_of(sender, keeper);
  std::size_t before = 0;
  const std::byte* place = nullptr;
  for (int round = 0; round < 40; ++round) {
    if (round == 10) must(co_await t.loop.sleep_for(20ms));  // Asio allocates at its first sleep.
    if (round == 20) before = allocations();
    must(co_await sender.send(to, bytes_of("kept")));
    const envelope next = must(co_await keeper.recv());
    place = next.body.value().bytes().data();
  }
  CHECK(allocations() == before);
  // A send to oneself is a copy, and takes the memory that the last copy gave back.
  co_await tell(keeper, id_of(keeper, keeper), "self");
  const envelope copy = must(co_await keeper.recv());
  CHECK((copy.body.value().bytes().data() == place));
}

TASK_CASE("a slow reader holds its sender within bounds, and no other", bed& t) {
  mesh reader = open_mesh(t), sender = open_mesh(t), other = open_mesh(t);
  const fast_clock fast(t.loop);
  for (mesh* from : {&sender, &reader}) {
    const std::size_t sent = co_await fill_up(*from, id_of(*from, reader), unbundled_size);
    CHECK(sent <= 64 + small_mesh().connection.recv_depth);
    co_await tell(*from, id_of(*from, other), "not held up");
    co_await expect_words(other, "not held up");
    co_await expect_numbered(reader, 1, sent, unbundled_size);
    co_await expect_nothing(reader);
  }
  const std::size_t large = co_await fill_up(reader, id_of(reader, reader), 200'000);
  CHECK(large == 2);
}

TASK_CASE("meshes with shared receive memory keep order across idle closes", bed& t) {
  constexpr std::size_t count = 3, size = 3000;
  mesh_options options = small_mesh(1);
  options.connection.shared_receive_memory = 256 << 10;
  std::vector<mesh> all = open_meshes(t, 3, options);
  std::vector<task<>> work;
  for (mesh& each : all) {
    work.push_back(send_in_rounds(each, all, count, size));
    work.push_back(expect_numbered(each, all.size(), count, size));
  }
  co_await when_all(std::move(work));
}

TASK_CASE("peers take turns", bed& t) {
  mesh hub = open_mesh(t);
  std::vector<mesh> spokes = open_meshes(t, 3);
  // More than a channel holds, so that the first ones are surely in the hub's hands.
  for (mesh& each : spokes) co_await send_numbered(each, id_of(each, hub), 30, unbundled_size);
  for (int round = 0; round < 10; ++round) {
    std::map<peer_id, int> heard;
    for (std::size_t each = 0; each < spokes.size(); ++each)
      ++heard[must(co_await hub.recv()).from];
    CHECK(heard.size() == spokes.size());
  }
}

TEST_CASE("a half-sent message holds up no other peer's") {
  uring_reactor own_loop, other_loop;
  bed t(own_loop), far(other_loop);
  mesh hub = open_mesh(t), brisk = open_mesh(t), stuck = open_mesh(far);
  const auto finish = [&](task<> work, bool other_runs) {
    bool done = false;
    const auto note_end = [&]() -> foreign {
      co_await std::move(work);
      done = true;
    };
    const foreign running = note_end();
    while (!done) own_loop.poll(), other_runs ? other_loop.poll() : 0;
  };
  const auto greet = [&]() -> task<> { co_await expect_words(hub, "hello"); };
  const started first(other_loop, stuck.send(id_of(stuck, hub), bytes_of("hello")));
  finish(greet(), true);

  const auto large = pattern(100'000, 0);
  const started half(other_loop, stuck.send(id_of(stuck, hub), large));
  other_loop.poll();
  finish(when_all(tasks(send_numbered(brisk, id_of(brisk, hub), 20), expect_numbered(hub, 1, 20))),
         false);
  CHECK(!half.done());
  finish(expect_numbered(hub, 1, 1, large.size()), true);
}

REACTOR_CASE("meshes on threads of their own keep their order while channels come and go") {
  constexpr std::size_t count = 8;
  std::vector<std::unique_ptr<reactor>> loops;
  std::vector<std::unique_ptr<bed>> beds;
  std::vector<mesh> all;
  while (all.size() < 3) {
    beds.push_back(std::make_unique<bed>(*loops.emplace_back(make(kind))));
    all.push_back(open_mesh(*beds.back(), small_mesh(1)));
  }
  std::atomic<std::size_t> finished = 0;
  const auto work = [&](std::size_t at) -> task<> {
    co_await when_all(
        tasks(send_in_rounds(all[at], all, count), expect_numbered(all[at], all.size(), count)));
    ++finished;
    co_await until(*loops[at], [&] { return finished == all.size(); });
    must(co_await all[at].close());
  };
  std::vector<std::jthread> threads;
  for (std::size_t at = 0; at < all.size(); ++at) {
    threads.emplace_back([&, at] { loops[at]->run(work(at)); });
  }
}

TASK_CASE("connection_count does not wait for the reactor", bed& t) {
  mesh own = open_mesh(t), other = open_mesh(t);
  co_await tell(own, id_of(own, other), "hello");
  std::size_t count = 0;
  std::thread([&] { count = own.connection_count(); }).join();
  CHECK(count == 1);
}

TASK_CASE("no message allocates in steady state", bed& t) {
  mesh left = open_mesh(t), right = open_mesh(t);
  const peer_id to_right = id_of(left, right), to_self = id_of(left, left);
  const auto large = pattern(3000, 0);
  std::size_t before = 0;
  for (int round = 0; round < 100; ++round) {
    if (round == 10) must(co_await t.loop.sleep_for(20ms));  // Asio allocates at its first sleep.
    if (round == 20) before = allocations();
    for (int burst = 0; burst < 4; ++burst) must(co_await left.send(to_right, bytes_of("ping")));
    for (int burst = 0; burst < 3; ++burst) must(co_await right.recv());
    const peer_id from = must(co_await right.recv().timeout(1h)).from;
    must(co_await right.send(from, large).timeout(1h));
    must(co_await left.recv());
    must(co_await left.send(to_self, large));
    must(co_await left.recv());
  }
  CHECK(allocations() == before);
}
