#include <cerrno>
#include <sstream>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/rdma/completion_queue.hpp>

#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;

TEST_CASE("an error compares equal to its errc and to the matching std::errc") {
  const error late(errc::timed_out, "too slow");
  CHECK(late == errc::timed_out);
  CHECK(late != errc::closed);
  CHECK(late.code() == errc::timed_out);
  CHECK(late.code() == std::errc::timed_out);
  CHECK(error(errc::cancelled).code() == std::errc::operation_canceled);
  CHECK(late.message() == "timed out: too slow");
  CHECK_FALSE(error().code());
}

TEST_CASE("an error prints as its message") {
  std::ostringstream out;
  out << error_access::during("send", {errc::closed, "gone"});
  CHECK(out.str() == "send: closed: gone");
}

TEST_CASE("value() throws a failure that carries the error") {
  const result<int> outcome = error_access::during("send", {errc::closed, "gone"});
  CHECK_THROWS_WITH_AS((void)outcome.value(), "send: closed: gone", failure);
  CHECK(failure(outcome.error()).cause() == errc::closed);
  CHECK(failure(outcome.error()).code() == errc::closed);
}

TEST_CASE("a rejection quotes its reason only if that is text") {
  CHECK(rejection("no", bytes_of(std::string_view("busy\0\0", 6))).message() ==
        "rejected: no, saying \"busy\"");
  const error binary = concerning("here", rejection("no", bytes_of("\x1b[2J")));
  CHECK(binary.message() == "rejected: here: no");
  CHECK(text_of(binary.private_data()) == "\x1b[2J");
}

TEST_CASE("several failed attempts are all listed, under the most telling kind") {
  const std::vector<error> attempts{{errc::no_device, "one"}, {errc::refused, "two"}};
  CHECK(combined(attempts) == errc::refused);
  CHECK(mentions(combined(attempts), "one"));
  CHECK(mentions(combined(attempts), "two"));
}

TEST_CASE("a failed completion names the request, the status and the vendor code") {
  const error cause =
      from_completion({.status = IBV_WC_REM_ACCESS_ERR, .vendor_err = 136}, "write");
  CHECK(cause == errc::access_denied);
  CHECK(mentions(cause, "a write ended with \"remote access error\" (status 10, vendor code 136)"));
  CHECK(from_completion({.status = IBV_WC_RETRY_EXC_ERR}, "send") == errc::peer_lost);
  CHECK(mentions(from_errno("eventfd", EMFILE), "RLIMIT_NOFILE"));
}
