#include <sys/resource.h>
#include <unistd.h>

#include <cstring>

#include <cordma/lib/memory/mapping.hpp>

#include "tests/support/channels.hpp"
#include "tests/support/child.hpp"
#include "tests/verbs/process_state.hpp"

using namespace test;

namespace {

constexpr rlim_t ample_locked_memory = 64 << 20;

void limit_locked_memory(rlim_t bytes) { set_soft_limit(RLIMIT_MEMLOCK, bytes); }

// Root is exempt from the limit. It comes back at the end, as LeakSanitizer needs that.
class unprivileged {
 public:
  explicit unprivileged(rlim_t locked_bytes) {
    constexpr uid_t nobody = 65534;
    const rlimit limit{locked_bytes, locked_bytes};
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
        (user_ == 0 && setresuid(nobody, nobody, 0) != 0)) {
      throw std::runtime_error("cannot set the locked-memory limit");
    }
  }
  ~unprivileged() {
    if (setresuid(user_, user_, user_) != 0) std::abort();
  }

 private:
  uid_t user_ = getuid();
};

void expect_names_limit(const error& cause, const std::string& limit) {
  if (cause != errc::resource_limit) throw failure(cause);
  expect_in(cause.message(), "(RLIMIT_MEMLOCK) is " + limit + " bytes; raise it with `ulimit -l`");
}

// Its receives alone take 8 MiB.
constexpr connection_options hungry{.max_message_size = 256 << 10};

// The client is of this process too, so it gets its memory before the limit is lowered.
task<> expect_accepts_to_fail(bed& t, listener& listening, rlim_t limit) {
  started first(t.loop, t.dial(listening));
  connection_request request = must(co_await listening.next_request());
  limit_locked_memory(limit);
  expect_names_limit(failure_of(co_await request.accept()), std::to_string(limit));
  expect_in(failure_of(co_await first.outcome()).message(), "`ulimit -l`");

  limit_locked_memory(ample_locked_memory);
  const std::size_t before = pinned_kib();
  started second(t.loop, t.dial(listening));
  co_await until(t.loop, [&] { return pinned_kib() > before; });
  limit_locked_memory(limit);
  started accepting(t.loop, listening.accept());
  expect_in(failure_of(co_await second.outcome()).message(), "`ulimit -l`");

  limit_locked_memory(ample_locked_memory);
  connection client = must(co_await t.dial(listening));
  connection server = must(co_await accepting.outcome());
  must(co_await client.send(bytes_of("at last")));
  expect_in(text_of(must(co_await server.recv()).bytes()), "at last");
  must(co_await client.close());
}

task<> meet_each_limit(bed& t) {
  listener listening = t.listen(hungry);
  std::vector<std::byte> own(9 << 20);
  for (const rlim_t limit : {8 << 20, 64 << 10, 0}) {
    limit_locked_memory(limit);
    expect_names_limit(t.context.register_memory(own).error(), std::to_string(limit));
    expect_names_limit(t.context.allocate(own.size()).error(), std::to_string(limit));
    expect_names_limit(failure_of(co_await t.dial(listening, hungry)), std::to_string(limit));
    limit_locked_memory(ample_locked_memory);
    co_await expect_accepts_to_fail(t, listening, limit);
    if (pinned_kib() != 0) throw std::runtime_error("memory stays pinned");
  }
}

const role with_each_limit("with_each_limit", [](const std::string&) {
  const unprivileged user(ample_locked_memory);
  run_on(reactor_kind::uring, meet_each_limit);
});

const role with_64_kib("with_64_kib", [](const std::string&) {
  const unprivileged user(65536);
  const auto body = +[](bed& t) -> task<> {
    const error cause = t.context.allocate(16 << 20).error();
    expect_names_limit(cause, "65536");
    expect_in(cause.message(), "allocate: resource limit: ibv_reg_mr of 16777216 bytes");
    const buffer small = t.allocate(100);
    const listener listening = t.listen();
    expect_names_limit(failure_of(co_await t.dial(listening)), "65536");
  };
  run_on(reactor_kind::uring, body);
});

const role with_8_mib("with_8_mib", [](const std::string&) {
  const unprivileged user(8 << 20);
  const auto body = +[](bed& t) -> task<> {
    std::vector<ends> pairs;
    std::vector<task<>> stalls;
    const auto stall = [&](connection& sender) -> task<> { co_await t.stall(sender); };
    while (pairs.size() < 8) pairs.push_back(co_await t.connect());
    for (ends& each : pairs) {
      stalls.push_back(stall(each.client));
      stalls.push_back(stall(each.server));
    }
    co_await when_all(std::move(stalls));
    for (ends& each : pairs) each.client.abort(), each.server.abort();
  };
  run_on(reactor_kind::uring, body);
});

const role with_one_large_buffer("with_one_large_buffer", [](const std::string&) {
  const unprivileged user(8 << 20);
  const auto body = +[](bed& t) -> task<> {
    const buffer large = t.allocate(5 << 20);
    ends both = co_await t.connect();
    must(co_await both.server.send(large.subslice(0, 8192)));
  };
  run_on(reactor_kind::uring, body);
});

// Only a stamp in each mebibyte is written, so the source takes next to no memory.
const role with_a_huge_message("with_a_huge_message", [](const std::string&) {
  const unprivileged user(8 << 20);
  const auto body = +[](bed& t) -> task<> {
    channel_ends both = co_await connect_channels(t);
    const auto source = must(detail::mapping::anonymous(1 << 30));
    for (std::size_t at = 0; at < source.bytes().size(); at += 1 << 20) {
      fill(source.bytes().subspan(at + at / (1 << 20), 64), at);
    }
    auto [sent, got] = co_await when_all(both.client.send(source.bytes()), both.server.recv());
    must(sent);
    if (got.value().size() != 1 << 30 ||
        std::memcmp(got->bytes().data(), source.bytes().data(), 1 << 30) != 0) {
      throw std::runtime_error("the message differs");
    }
  };
  run_on(reactor_kind::uring, body);
});

const role reading_in_pieces("reading_in_pieces", [](const std::string&) {
  const unprivileged user(8 << 20);
  const auto body = +[](bed& t) -> task<> {
    channel_ends both = co_await connect_channels(t);
    const buffer source = t.allocate_pattern(3 << 20, 1);
    std::vector<message> held;  // Together they are over the limit.
    // At last there is no room to pin even a piece, and the message is copied instead.
    for (const rlim_t limit : {8 << 20, 8 << 20, 8 << 20, 0}) {
      limit_locked_memory(limit);
      auto [sent, got] = co_await when_all(both.client.send(source), both.server.recv());
      must(sent);
      held.push_back(must(std::move(got)));
      if (!holds_pattern(held.back().bytes(), 3 << 20, 1)) throw std::runtime_error("it differs");
    }
    expect_in(std::to_string(both.server.stats().bytes_read), std::to_string(9 << 20));
  };
  run_on(reactor_kind::uring, body);
});

}  // namespace

TEST_CASE("a channel carries 1 GiB of ordinary memory under 8 MiB of locked memory") {
  alarm(600);  // Emulated, it takes about as long as other cases are given.
  CHECK(child(with_a_huge_message, "").wait() == 0);
}

TEST_CASE("a channel pins only a piece of what it reads, and copies where it cannot") {
  CHECK(child(reading_in_pieces, "").wait() == 0);
}

TEST_CASE("the locked-memory limit is named, with its value and the fix") {
  CHECK(child(with_64_kib, "").wait() == 0);
}

TEST_CASE("16 stalled connections fit in 8 MiB of locked memory") {
  CHECK(child(with_8_mib, "").wait() == 0);
}

TEST_CASE("a buffer is pinned only for the device that uses it") {
  CHECK(child(with_one_large_buffer, "").wait() == 0);
}

TEST_CASE("connect, accept and register name each locked-memory limit, and recover") {
  CHECK(child(with_each_limit, "").wait() == 0);
}
