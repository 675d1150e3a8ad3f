// The model must itself notice each kind of fault.
#include "tests/random/ledger.hpp"
#include "tests/random/scratch.hpp"

using namespace test;

namespace {

// Sends 0, 1 and 3 succeed, and 2 is withdrawn.
std::string report_on(std::initializer_list<std::uint32_t> arrivals, std::size_t size = 16) {
  ledger book;
  verdict found;
  for (const effect what : {effect::done, effect::done, effect::none, effect::done}) {
    book.end_send(book.start_send(16, false), what);
  }
  book.confirm(4);
  for (const std::uint32_t number : arrivals) {
    std::vector<std::byte> bytes(size);
    ledger::compose(bytes, number);
    book.deliver(book.start_receive(), bytes, std::nullopt, found);
  }
  book.audit(true, found);
  return found.report;
}

}  // namespace

TEST_CASE("the model notices messages that are lost, repeated, withdrawn or cut") {
  CHECK(report_on({0, 1, 3}).empty());
  CHECK(report_on({0, 3}) == "a message was skipped\n");
  CHECK(report_on({0, 1}) == "the last messages were lost\n");
  CHECK(report_on({0, 1, 1, 3}) == "a message came twice, or out of order\n");
  CHECK(report_on({0, 1, 2, 3}) == "a withdrawn send was delivered\n");
  CHECK(report_on({0, 1, 3}, 15).starts_with("a message is not whole\n"));
}

TEST_CASE("the model notices a touch of sealed memory") {
  uring_reactor loop;
  bed t(loop);
  scratch memory(t, 100, true);
  verdict found;
  memory.seal();
  memory.audit(found);
  CHECK(found.faults == 0);
  memory.bytes()[99] = std::byte{1};
  memory.audit(found);
  CHECK(found.faults == 1);
}
