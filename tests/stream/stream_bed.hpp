// Two connected streams on one io_context.
#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include <functional>
#include <string>
#include <utility>

#include <cordma/asio.hpp>

#include "tests/support/channels.hpp"

namespace test {

namespace asio = boost::asio;
using boost::system::error_code;

// What a handler was called with. All handlers have one type, which keeps the build short.
struct report {
  struct handler {
    void operator()(error_code code, std::size_t size = 0) const {
      ++target->calls;
      target->code = code;
      target->size = size;
      if (target->then) target->then();
    }
    report* target;
  };

  handler take() { return {this}; }

  int calls = 0;
  error_code code;
  std::size_t size = 0;
  std::function<void()> then;
};

struct stream_bed {
  stream_bed() {
    auto [dialed, answered] = loop.run(connect_channels(t));
    client = {loop, std::move(dialed)};
    server = {loop, std::move(answered)};
  }

  // Runs the io_context until the handler has been called.
  report wait(const report& awaited) {
    io.restart();
    while (awaited.calls == 0) REQUIRE(io.run_one() != 0);
    REQUIRE(awaited.calls == 1);
    return awaited;
  }

  error_code write(asio_stream& to, std::string_view text) {
    report written;
    asio::async_write(to, asio::buffer(text), written.take());
    return wait(written).code;
  }
  // So many bytes, or those before an error, which is left in `read_code`.
  std::string read(asio_stream& from, std::size_t size) {
    std::string text(size, '\0');
    report got;
    asio::async_read(from, asio::buffer(text), got.take());
    read_code = wait(got).code;
    return text.substr(0, got.size);
  }

  asio::io_context io;
  asio_reactor loop{io};
  bed t{loop};
  asio_stream client{loop, {}}, server{loop, {}};
  error_code read_code;
};

inline std::string text_pattern(std::size_t size, std::uint64_t seed) {
  return text_of(pattern(size, seed));
}

}  // namespace test
