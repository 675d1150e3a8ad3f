#include <cordma/lib/flow/iwarp_pacing.hpp>
#include <cordma/lib/transport/verbs/iwarp_hello.hpp>

#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;

namespace {

constexpr iwarp_pacing::request a_send{.needs_credit = true, .bytes = 100};
constexpr iwarp_pacing::request a_write{.bytes = 100};
constexpr iwarp_pacing::request a_read{.is_read = true};

}  // namespace

TEST_CASE("on iWARP a send needs a credit, and credits only rise") {
  iwarp_pacing pacing({.read_depth = 4, .confirms = true, .credits = 1});
  CHECK_FALSE(pacing.post(a_send));
  CHECK_FALSE(pacing.may_post(a_send));
  CHECK(pacing.may_post(a_write));
  for (const std::uint32_t stale : {0U, 1U, UINT32_MAX}) pacing.raise_credits_to(stale);
  CHECK_FALSE(pacing.may_post(a_send));
  pacing.raise_credits_to(2);
  CHECK(pacing.may_post(a_send));
}

TEST_CASE("on iWARP each run ends in a read, and reads stay within their depth") {
  iwarp_pacing pacing({.read_depth = 2, .confirms = true});
  CHECK_FALSE(pacing.post(a_write));
  CHECK(pacing.has_open_run());
  CHECK_FALSE(pacing.post(a_read));
  CHECK_FALSE(pacing.has_open_run());
  CHECK(pacing.post({.bytes = iwarp_pacing::longest_run}));
  pacing.post_read();
  CHECK_FALSE((pacing.may_post(a_write) || pacing.may_post(a_read)));
  pacing.finish_read();
  CHECK(pacing.post({.is_awaited = true}));
}

TEST_CASE("on iWARP a peer that sent no hello gets no confirmation, and needs no credit") {
  iwarp_pacing pacing({.read_depth = 1});
  CHECK_FALSE(pacing.post(a_read));
  CHECK_FALSE(pacing.may_post(a_read));
  REQUIRE(pacing.may_post(a_send));
  CHECK_FALSE(pacing.post({.needs_credit = true, .is_awaited = true}));
  CHECK_FALSE(pacing.has_open_run());
}

TEST_CASE("an iWARP hello follows zero padding, and comes off again") {
  using enum iwarp_hello::sender;
  std::vector<std::byte> data = pattern(3, 1);
  iwarp_hello{{0x0807060504030201, 0x0c0b0a09}, 32}.append_to(data, client);
  CHECK(is_zero(std::span(data).subspan(3, 53)));
  CHECK(text_of(std::span(data).subspan(56)) ==
        std::string_view("\1\2\3\4\5\6\7\10\11\12\13\14\40\0\0\0\1\3cordmiwc\1\0", 28));
  CHECK_FALSE(must(iwarp_hello::take_from(data, server)));
  const iwarp_hello found = must(iwarp_hello::take_from(data, client)).value_or(iwarp_hello());
  CHECK(found.status.key == 0x0c0b0a09);
  CHECK(found.credits == 32);
  CHECK(holds_pattern(data, 3, 1));
}

TEST_CASE("an iWARP hello that is cut short, or of another version, is refused") {
  using enum iwarp_hello::sender;
  std::vector<std::byte> whole = pattern(3, 1);
  iwarp_hello().append_to(whole, server);
  for (std::size_t cut = 1; cut <= whole.size(); ++cut) {
    std::vector<std::byte> rest(whole.begin() + static_cast<std::ptrdiff_t>(cut), whole.end());
    const bool has_its_tag = rest.size() >= protocol_tag::size;
    const auto found = iwarp_hello::take_from(rest, server);
    CHECK((has_its_tag ? found.error() == errc::protocol_error : !must(found)));
  }
  whole[whole.size() - 2] = std::byte{2};
  CHECK(mentions(iwarp_hello::take_from(whole, server).error(), "version 2 of the iWARP"));
}
