// Cancelling, closing, failing and destroying.
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <unistd.h>

#include <csignal>
#include <memory>

#include "tests/stream/stream_bed.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

task<> write_and_linger(bed&, connection& peer) {
  channel open = must(co_await channel::open(std::move(peer)));
  must(co_await open.send(bytes_of("last words")));
  must(co_await open.recv());
}

const role lingering_writer("lingering_writer", [](const std::string& address) {
  run_as_client(address, write_and_linger);
});

task<channel> accept_channel(listener& listening) {
  connection peer = must(co_await listening.accept());
  co_return must(co_await channel::open(std::move(peer)));
}

// More writes of one byte each than there are credits, so that the last ones wait.
struct flood {
  flood(asio_stream& to, asio::cancellation_slot last_slot = {}) {
    for (std::size_t i = 0; i < writes.size(); ++i) {
      const auto slot = i + 1 == writes.size() ? last_slot : asio::cancellation_slot();
      to.async_write_some(asio::buffer(&text[i * piece], piece),
                          asio::bind_cancellation_slot(slot, writes[i].take()));
    }
  }

  // Once all have ended.
  std::string accepted() const {
    std::string bytes;
    for (std::size_t i = 0; i < writes.size(); ++i) {
      CHECK(writes[i].calls == 1);
      CHECK(writes[i].code ==
            (writes[i].size == piece ? error_code() : asio::error::operation_aborted));
      bytes += text.substr(i * piece, writes[i].size);
    }
    return bytes;
  }

  static constexpr std::size_t piece = 300;  // too long to share a frame
  std::string text = text_pattern(100 * piece, 6);
  std::array<report, 100> writes;
};

}  // namespace

TEST_CASE_FIXTURE(stream_bed, "each type of cancellation ends one read, and loses nothing") {
  using type = asio::cancellation_type;
  for (const type kind : {type::terminal, type::partial, type::total}) {
    asio::cancellation_signal signal;
    std::string text = "--";
    report cancelled, other;
    server.async_read_some(asio::buffer(&text[0], 1),
                           asio::bind_cancellation_slot(signal.slot(), cancelled.take()));
    server.async_read_some(asio::buffer(&text[1], 1), other.take());
    signal.emit(kind);
    CHECK(cancelled.calls == 0);
    CHECK(wait(cancelled).code == asio::error::operation_aborted);
    REQUIRE(!write(client, "x"));
    wait(other);
    CHECK(text == "-x");
  }
}

TEST_CASE_FIXTURE(stream_bed, "a cancelled read leaves no work, and the next may start at once") {
  char byte = 0;
  report first, second, third;
  server.async_read_some(asio::buffer(&byte, 1), first.take());
  server.cancel();
  io.restart();
  io.run();
  CHECK(first.code == asio::error::operation_aborted);

  server.async_read_some(asio::buffer(&byte, 1), second.take());
  server.cancel();
  server.async_read_some(asio::buffer(&byte, 1), third.take());
  REQUIRE(!write(client, "x"));
  CHECK(wait(second).code == asio::error::operation_aborted);
  CHECK(wait(third).size == 1);
}

TEST_CASE_FIXTURE(stream_bed, "a message that was on its way to a cancelled read is kept") {
  char byte = '-';
  report got, written;
  server.async_read_some(asio::buffer(&byte, 1), got.take());
  // It has a place in each turn, ahead of what that turn's news makes ready.
  const auto cancel_on_arrival = [&]() -> task<> {
    client.async_write_some(asio::buffer("x", 1), written.take());
    while (server.underlying_channel().stats().messages_received == 0) {
      must(co_await loop.schedule());
    }
    server.cancel();
  };
  loop.run(cancel_on_arrival());
  REQUIRE(wait(got).code == asio::error::operation_aborted);
  CHECK(byte == '-');
  CHECK(read(server, 1) == "x");
}

TEST_CASE_FIXTURE(stream_bed, "a cancelled write sends nothing, and the stream goes on") {
  asio::cancellation_signal signal;
  const flood writes(client, signal.slot());
  signal.emit(asio::cancellation_type::total);
  CHECK(wait(writes.writes[99]).code == asio::error::operation_aborted);
  CHECK(writes.writes[98].calls == 0);
  client.cancel();
  io.run();
  const std::string accepted = writes.accepted();
  CHECK(writes.writes[98].size == 0);
  report written;
  client.async_write_some(asio::buffer("end", 3), written.take());
  CHECK((read(server, accepted.size() + 3) == accepted + "end"));
  wait(written);
}

TEST_CASE_FIXTURE(stream_bed, "after a half-close the peer reads to eof, and may answer") {
  REQUIRE(!write(client, "question"));
  report shut;
  client.async_shutdown_send(shut.take());
  CHECK(wait(shut).code == error_code());
  CHECK(write(client, "more") == asio::error::broken_pipe);
  for (const char* expected : {"question", ""}) {
    CHECK(read(server, 100) == expected);
    CHECK(read_code == asio::error::eof);
  }
  CHECK(server.last_error() == errc::closed);
  REQUIRE(!write(server, "answer"));
  CHECK(read(client, 6) == "answer");
}

TEST_CASE_FIXTURE(stream_bed, "async_close delivers the earlier writes, and cancels the reads") {
  char byte = 0;
  report got, closed;
  client.async_read_some(asio::buffer(&byte, 1), got.take());
  const flood writes(client);
  client.async_close(closed.take());
  CHECK(!client.is_open());
  CHECK((read(server, writes.text.size() + 1) == writes.text));
  CHECK(read_code == asio::error::eof);
  CHECK(wait(closed).code == error_code());
  CHECK(wait(got).code == asio::error::operation_aborted);
  CHECK(write(client, "x") == asio::error::bad_descriptor);

  error_code refusal;
  while (!refusal) refusal = write(server, "x");  // until the news has come
  CHECK(refusal == asio::error::broken_pipe);
}

TEST_CASE_FIXTURE(stream_bed, "async_close says so if the peer does not take what was written") {
  auto channels = loop.run(connect_channels(t, {.close_timeout = 50ms}));
  asio_stream stream(loop, std::move(channels.client));
  const flood writes(stream);
  report closed;
  stream.async_close(closed.take());
  CHECK(wait(closed).code == asio::error::timed_out);
  CHECK(mentions(stream.last_error(), "close_timeout"));
  wait(writes.writes.back());
}

TEST_CASE_FIXTURE(stream_bed, "an aborted peer is a reset, with the full cause at hand") {
  const flood writes(server);
  client.abort();
  CHECK(read(server, 1).empty());
  CHECK(read_code == asio::error::connection_reset);
  CHECK(read_code == boost::system::errc::connection_reset);
  CHECK(wait(writes.writes.back()).code == asio::error::connection_reset);
  CHECK(server.last_error() == errc::peer_lost);
}

TEST_CASE_FIXTURE(stream_bed, "a killed peer is a reset" * doctest::test_suite("two_processes")) {
  listener listening = t.listen();
  const child peer(lingering_writer, listening.address());
  asio_stream stream(loop, loop.run(accept_channel(listening)));
  CHECK(read(stream, 4) == "last");
  peer.signal(SIGKILL);
  CHECK(read(stream, 100) == " words");
  CHECK(read_code == asio::error::connection_reset);
  CHECK(mentions(stream.last_error(), "read_some"));
}

TEST_CASE_FIXTURE(stream_bed, "pending operations follow a stream that moves") {
  char byte = 0;
  report got;
  server.async_read_some(asio::buffer(&byte, 1), got.take());
  asio_stream moved(std::move(server));
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK(write(server, "x") == asio::error::bad_descriptor);
  REQUIRE(!write(client, "ab"));
  wait(got);
  CHECK(byte + read(moved, 1) == "ab");
}

TEST_CASE_FIXTURE(stream_bed, "destroying a stream cancels what is pending, and ends in order") {
  auto stream = std::make_unique<asio_stream>(std::move(client));
  auto byte = std::make_unique<char>();
  report got, answered;
  stream->async_read_some(asio::buffer(byte.get(), 1), got.take());
  const flood writes(*stream);
  server.async_write_some(asio::buffer("x", 1), answered.take());
  stream.reset();
  byte.reset();
  CHECK(wait(got).code == asio::error::operation_aborted);
  const std::string delivered = read(server, writes.text.size() + 1);
  CHECK(read_code == asio::error::eof);
  io.run();
  CHECK((delivered == writes.accepted()));
  CHECK(writes.writes.back().size == 0);
}

TEST_CASE_FIXTURE(stream_bed, "a handler may destroy its stream") {
  auto stream = std::make_unique<asio_stream>(std::move(server));
  char byte = 0;
  report first, second;
  first.then = [&] { stream.reset(); };
  stream->async_read_some(asio::buffer(&byte, 1), first.take());
  stream->async_read_some(asio::buffer(&byte, 1), second.take());
  REQUIRE(!write(client, "x"));
  CHECK(wait(second).code == asio::error::operation_aborted);
  CHECK(first.size == 1);
}

TEST_CASE("a stream outlives its reactor") {
  asio::io_context io;
  std::optional<asio_reactor> loop(std::in_place, io);
  bed t(*loop);
  auto channels = loop->run(connect_channels(t));
  asio_stream stream(*loop, std::move(channels.client));
  char byte = 0;
  std::array<report, 3> reports;
  stream.async_read_some(asio::buffer(&byte, 1), reports[0].take());
  loop.reset();
  stream.async_read_some(asio::buffer(&byte, 1), reports[1].take());
  stream.async_write_some(asio::buffer("x", 1), reports[2].take());
  for (const report& each : reports) CHECK(each.calls == 0);
  io.run();
  for (const report& each : reports) CHECK(each.code == asio::error::operation_aborted);
}

TEST_CASE("an io_context destroys a pending handler that owns its stream") {
  auto io = std::make_unique<asio::io_context>();
  asio_reactor loop(*io);
  bed t(loop);
  auto channels = loop.run(connect_channels(t));
  auto stream = std::make_shared<asio_stream>(loop, std::move(channels.client));
  char byte = 0;
  stream->async_read_some(asio::buffer(&byte, 1), [stream](error_code, std::size_t) {});
  const std::weak_ptr watched = std::exchange(stream, nullptr);
  CHECK(!watched.expired());
  io.reset();
  CHECK(watched.expired());
}
