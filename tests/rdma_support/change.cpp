#include "tests/rdma_support/change.hpp"

#include <doctest/doctest.h>

#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "tests/rdma_support/command.hpp"

namespace test {
namespace {

// In one process, since a link must come back before its connections run out of retries.
std::string for_both_interfaces(const std::string& action, const std::string& settings) {
  return "for v in v0 v1; do echo qdisc " + action + " dev $v root " + settings +
         "; done | tc -batch -";
}

}  // namespace

void require_guest() {
  const char* mark = std::getenv("CORDMA_IN_GUEST");
  if (mark == nullptr || std::string_view(mark) != "1") {
    throw std::runtime_error(
        "these tests would wreck a real host's network; run them with `tools/dev guest`");
  }
}

change::change(const std::string& apply, std::string undo) : undo_(std::move(undo)) {
  require_guest();
  command(apply).output();
}

change::~change() {
  try {
    command(undo_).output();
  } catch (const std::exception& problem) {
    FAIL_CHECK(std::string(problem.what()));
  }
}

change impair_link(const std::string& settings) {
  return {for_both_interfaces("add", "netem " + settings), for_both_interfaces("del", "")};
}

change cut_link() { return impair_link("loss 100%"); }

std::size_t dropped_packets(const std::string& interface) {
  const std::string report = command("tc -s qdisc show dev " + interface).output();
  const std::string label = "dropped ";
  return std::stoul(report.substr(report.find(label)).substr(label.size()));
}

}  // namespace test
