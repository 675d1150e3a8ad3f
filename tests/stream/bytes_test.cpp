// Reading and writing, and where handlers run.
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>

#include <array>
#include <list>
#include <thread>

#include "tests/stream/stream_bed.hpp"
#include "tests/support/counting.hpp"

using namespace test;

TEST_CASE_FIXTURE(stream_bed, "megabytes go both ways at once") {
  constexpr std::size_t size = (2 << 20) + 13;
  const std::string up = text_pattern(size, 1), down = text_pattern(size, 2);
  std::string got_up(size, '\0'), got_down(size, '\0');
  std::array<report, 4> reports;
  asio::async_write(client, asio::buffer(up), reports[0].take());
  asio::async_write(server, asio::buffer(down), reports[1].take());
  asio::async_read(server, asio::buffer(got_up), reports[2].take());
  asio::async_read(client, asio::buffer(got_down), reports[3].take());
  for (const report& each : reports) {
    CHECK(wait(each).code == error_code());
    CHECK(each.size == size);
  }
  CHECK((got_up == up && got_down == down));
}

TEST_CASE_FIXTURE(stream_bed, "read_until finds lines within and across writes, in an awaitable") {
  REQUIRE(!write(client, "one\ntwo\nth"));
  REQUIRE(!write(client, "ree\n"));
  const auto read_lines = [&]() -> asio::awaitable<void> {
    std::string text;
    for (const std::string line : {"one\n", "two\n", "three\n"}) {
      const std::size_t size = co_await asio::async_read_until(server, asio::dynamic_buffer(text),
                                                               '\n', asio::use_awaitable);
      CHECK(text.substr(0, size) == line);
      text.erase(0, size);
    }
  };
  auto ended = asio::co_spawn(io, read_lines(), asio::use_future);
  io.restart();
  io.run();
  ended.get();
}

TEST_CASE_FIXTURE(stream_bed, "many small buffers are written as one message") {
  const std::string text = text_pattern(20'000, 3);
  std::list<asio::const_buffer> parts;
  for (std::size_t at = 0; at < text.size(); at += 50) {
    parts.emplace_back();
    parts.emplace_back(&text[at], 50);
  }
  report written;
  client.async_write_some(parts, written.take());
  CHECK(wait(written).size ==
        detail::channel_access::max_short_message(client.underlying_channel()));
  CHECK(client.underlying_channel().stats().messages_sent == 1);
  CHECK((read(server, written.size) == text.substr(0, written.size)));
}

TEST_CASE_FIXTURE(stream_bed, "a read scatters, and leaves the rest of a message") {
  REQUIRE(!write(client, "abcdefghij"));
  std::string first(2, '-'), second(3, '-');
  const std::array<asio::mutable_buffer, 5> parts{
      {{}, asio::buffer(first), {}, {}, asio::buffer(second)}};
  report got;
  server.async_read_some(parts, got.take());
  CHECK(wait(got).size == 5);
  CHECK(first + "|" + second == "ab|cde");
  CHECK(read(server, 5) == "fghij");
}

TEST_CASE_FIXTURE(stream_bed, "pending reads are served in order, from one message too") {
  std::string text = "---";
  std::array<report, 3> got;
  for (std::size_t i = 0; i < 3; ++i)
    server.async_read_some(asio::buffer(&text[i], 1), got[i].take());
  REQUIRE(!write(client, "abc"));
  wait(got[2]);
  CHECK(text == "abc");
}

TEST_CASE_FIXTURE(stream_bed, "empty buffers complete at once, and send nothing") {
  report got, written;
  server.async_read_some(asio::mutable_buffer(), got.take());
  client.async_write_some(std::list<asio::const_buffer>(2), written.take());
  CHECK(got.calls + written.calls == 0);
  for (const report* each : {&got, &written}) {
    CHECK(wait(*each).code == error_code());
    CHECK(each->size == 0);
  }
  CHECK(client.underlying_channel().stats().messages_sent == 0);
}

TEST_CASE_FIXTURE(stream_bed, "a plain channel's empty and large messages are just bytes") {
  auto channels = loop.run(connect_channels(t));
  asio_stream stream(loop, std::move(channels.server));
  const buffer large = t.allocate_pattern(100'000, 4);
  const auto send = [&]() -> task<> {
    for (int i = 0; i < 200; ++i) must(co_await channels.client.send(bytes_of("")));
    must(co_await channels.client.send(large));
  };
  loop.spawn(send());
  std::string first(1, '\0');
  report got;
  stream.async_read_some(asio::buffer(first), got.take());
  CHECK(wait(got).size == 1);
  CHECK((first + read(stream, 99'999) == text_pattern(100'000, 4)));
  io.run();
}

TEST_CASE_FIXTURE(stream_bed, "writes keep within the channel's own limit") {
  auto channels = loop.run(connect_channels(t, {}, {.max_message_size = 3}));
  client = {loop, std::move(channels.client)};
  server = {loop, std::move(channels.server)};
  REQUIRE(!write(client, "abcdefgh"));
  CHECK(read(server, 8) == "abcdefgh");
  CHECK(client.underlying_channel().stats().messages_sent == 3);
}

TEST_CASE_FIXTURE(stream_bed, "a stream refuses another reactor's channel") {
  asio_reactor other(io);
  auto channels = loop.run(connect_channels(t));
  CHECK_THROWS_WITH_AS(asio_stream(other, std::move(channels.client)),
                       doctest::Contains("another reactor"), failure);
}

TEST_CASE_FIXTURE(stream_bed, "a handler never runs inside the call, even with the bytes at hand") {
  REQUIRE(!write(client, "abc"));
  char byte = 0;
  report first, second, written;
  first.then = [&] {
    server.async_read_some(asio::buffer(&byte, 1), second.take());
    server.async_write_some(asio::buffer("x", 1), written.take());
    CHECK(second.calls + written.calls == 0);
  };
  server.async_read_some(asio::buffer(&byte, 1), first.take());
  CHECK(first.calls == 0);
  wait(second);
  wait(written);
  CHECK(byte == 'b');
}

TEST_CASE_FIXTURE(stream_bed, "handlers run on their own executor, and keep it running") {
  asio::io_context elsewhere;
  char byte = 0;
  std::array<report, 3> reports;
  const auto there = [&](report& each) { return asio::bind_executor(elsewhere, each.take()); };
  server.async_read_some(asio::buffer(&byte, 1), there(reports[0]));
  server.async_read_some(asio::buffer(&byte, 0), there(reports[1]));
  CHECK(elsewhere.poll() == 0);
  CHECK(!elsewhere.stopped());
  client.async_write_some(asio::buffer("x", 1), there(reports[2]));
  io.restart();
  io.run();
  for (const report& each : reports) CHECK(each.calls == 0);
  elsewhere.run();
  for (const report& each : reports) CHECK(each.calls == 1);
}

TEST_CASE_FIXTURE(stream_bed, "a deferred write does nothing until it is started") {
  auto later = client.async_write_some(asio::buffer("b", 1), asio::deferred);
  client.cancel();
  REQUIRE(!write(client, "a"));
  report written;
  std::move(later)(written.take());
  CHECK(wait(written).size == 1);
  CHECK(read(server, 2) == "ab");
}

TEST_CASE_FIXTURE(stream_bed, "another thread uses it with futures, and cancels lose no byte") {
  auto running = asio::make_work_guard(io);
  io.restart();
  const std::jthread runner([&] { io.run(); });
  const std::string text = text_pattern(200, 5);
  std::string got;
  for (const char& sent : text) {
    char byte = 0;
    auto first_try = server.async_read_some(asio::buffer(&byte, 1), asio::use_future);
    client.async_write_some(asio::buffer(&sent, 1), asio::use_future).wait();
    server.cancel();
    try {
      first_try.get();
    } catch (const boost::system::system_error& problem) {
      CHECK(problem.code() == asio::error::operation_aborted);
      server.async_read_some(asio::buffer(&byte, 1), asio::use_future).wait();
    }
    got += byte;
  }
  running.reset();
  CHECK((got == text));
}

TEST_CASE_FIXTURE(stream_bed, "reads and gathering writes allocate nothing in steady state") {
  const std::array parts{asio::buffer("pi", 2), asio::buffer("ng", 2)};
  std::array<char, 4> bytes{};
  report written, got;
  std::size_t before = 0, after = 0;
  written.then = [&] { server.async_read_some(asio::buffer(bytes), got.take()); };
  got.then = [&] {
    if (got.calls == 100) before = allocations();
    after = allocations();
    if (got.calls < 300) client.async_write_some(parts, written.take());
  };
  client.async_write_some(parts, written.take());
  io.restart();
  io.run();  // Asio recycles handlers' memory only within one such call.
  CHECK(got.calls == 300);
  CHECK(got.size == 4);
  // Asio allocates for its first timer, which the reactor sets whenever it first has to sleep.
  CHECK(after - before <= 1);
}
