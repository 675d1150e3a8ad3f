// Memory that is mapped read-only, on connections and channels.
#include <sys/mman.h>

#include <algorithm>
#include <array>

#include <cordma/lib/memory/mapping.hpp>

#include "tests/support/bed.hpp"
#include "tests/support/channels.hpp"

using namespace test;

namespace {

constexpr std::size_t read_only_size = 256 << 10;

// Any write to its pages crashes the test.
struct read_only_bed : bed {
  explicit read_only_bed(reactor& given) : bed(given) {
    fill(pages.bytes(), 7);
    REQUIRE(mprotect(pages.bytes().data(), read_only_size, PROT_READ) == 0);
    source = must(context.register_read_only(pages.bytes()));
  }

  bool is_part(std::span<const std::byte> bytes, std::size_t offset, std::size_t size) const {
    return std::ranges::equal(bytes, pages.bytes().subspan(offset, size));
  }

  detail::mapping pages = must(detail::mapping::anonymous(read_only_size));
  buffer source;
};

template <class T>
bool is_refused_as_read_only(const result<T>& outcome) {
  const error cause = failure_of(outcome);
  return cause == errc::invalid_argument && mentions(cause, "register_read_only");
}

}  // namespace

TASK_CASE("read-only memory can be sent and written from", read_only_bed& t) {
  ends both = co_await t.connect();
  must(co_await both.client.send(t.source.subslice(100, 8000)));
  CHECK(t.is_part(must(co_await both.server.recv()).bytes(), 100, 8000));

  const shared_memory far = co_await t.share(both.server, read_only_size, rights::write);
  must(co_await both.client.write(t.source, far.region));
  must(co_await both.client.flush());
  CHECK(t.is_part(far.memory.bytes(), 0, read_only_size));
}

TASK_CASE("a peer reads the exposed part of read-only memory, and cannot write", read_only_bed& t) {
  ends both = co_await t.connect();
  const buffer near = t.allocate(read_only_size);
  const exposure whole = must(co_await both.server.expose(t.source, rights::read));
  must(co_await both.client.read(near, whole.region()));
  CHECK(t.is_part(near.bytes(), 0, read_only_size));

  const slice middle = t.source.subslice(100, 5000);
  const exposure part = must(co_await both.server.expose(middle, rights::read));
  must(co_await both.client.read(near.subslice(0, 5000), part.region()));
  CHECK(t.is_part(near.bytes().first(5000), 100, 5000));
  CHECK(failure_of(co_await both.client.write(near.subslice(0, 5000), part.region())) ==
        as_reported(both.client, errc::access_denied));
}

TASK_CASE("read-only memory as a target fails that operation alone", read_only_bed& t) {
  ends both = co_await t.connect();
  const shared_memory far = co_await t.share(both.server, 100, rights::read);
  const slice target = t.source.subslice(0, 100);
  const std::array batch{transfer{far.memory, far.region}, transfer{target, far.region}};
  CHECK(is_refused_as_read_only(co_await both.client.recv(target)));
  CHECK(is_refused_as_read_only(co_await both.client.read(target, far.region)));
  CHECK(is_refused_as_read_only(co_await both.client.read(batch)));
  for (const rights access : {rights::write, rights::read | rights::write}) {
    CHECK(is_refused_as_read_only(co_await both.client.expose(target, access)));
  }
  CHECK_FALSE((co_await both.client.expose(target, rights::atomic)).has_value());
  co_await expect_healthy(both);
}

TASK_CASE("a channel sends from read-only memory, and does not receive into it", read_only_bed& t) {
  channel_ends both = co_await connect_channels(t);
  for (const std::size_t size : {std::size_t{10}, read_only_size - 1}) {
    started sending(t.loop, both.client.send(t.source.subslice(1, size)));
    CHECK(is_refused_as_read_only(co_await both.server.recv(t.source)));
    CHECK(t.is_part(must(co_await both.server.recv()).bytes(), 1, size));
    must(co_await sending.outcome());
  }
}

TASK_CASE("register_memory names register_read_only for such memory", read_only_bed& t) {
  CHECK(is_refused_as_read_only(t.context.register_memory(t.pages.bytes())));
  CHECK(must(t.context.register_read_only({})).size() == 0);
  co_return;
}
