// Memory options, on devices that Soft-RoCE is not.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/scripted/scripted_bed.hpp"
#include "tests/support/pages.hpp"

using namespace test;

namespace {

// While it lives, the device is on that node.
class device_on_node {
 public:
  explicit device_on_node(int node) {
    std::filesystem::create_directories(folder_ / "device");
    std::ofstream(folder_ / "device/numa_node") << node << '\n';
    stand_in::set_sysfs_folder(folder_);
  }
  device_on_node(const device_on_node&) = delete;
  device_on_node& operator=(const device_on_node&) = delete;
  ~device_on_node() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

 private:
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("cordma-device-" + std::to_string(getpid()));
};

}  // namespace

SCRIPTED_CASE("buffers and receives go to the device's node, if that can be had") {
  const bool exists = each_of(std::array{"a node of this host", "none such"}) != "none such";
  const std::byte on_stack{};
  const int node = exists ? node_of(&on_stack) : 1023;
  const int expected = exists ? node : -1;
  const device_on_node placed(node);
  const buffer early = t.allocate(100);
  CHECK(preferred_node_of(early.bytes().data()) == expected);
  ends both = co_await t.connect({}, {.shared_receive_memory = 1 << 20});
  CHECK(both.client.info().numa_node == node);
  const buffer late = t.allocate(100'000);
  CHECK(preferred_node_of(late.bytes().data()) == expected);
  co_await send_patterns(both.client, 1, 1000);
  co_await send_patterns(both.server, 1, 1000);
  for (connection* each : {&both.client, &both.server}) {
    const message lent = must(co_await each->recv());
    CHECK(preferred_node_of(lent.bytes().data()) == expected);
  }
}

SCRIPTED_CASE("without windows, an exposure from zero must start on a page") {
  stand_in::offer({.has_windows = false});
  ends both = co_await t.connect();
  const buffer memory = t.allocate(200'000);
  const exposure_options options{.from_zero = true};
  const error cause =
      failure_of(co_await both.server.expose(memory.subslice(8, 8), rights::write, options));
  CHECK(cause == errc::unsupported);
  CHECK(mentions(cause, "must start on a page"));

  const slice paged = memory.subslice(getpagesize(), 100);
  exposure right = must(co_await both.server.expose(paged, rights::write, options));
  CHECK(right.region().address == 0);
  must(co_await both.client.write(bytes_of("here"), right.region().subregion(96, 4)));
  must(co_await both.client.flush());
  CHECK(text_of(paged.bytes().last(4)) == "here");
  must(co_await right.revoke());
  CHECK(failure_of(co_await both.client.write(paged, right.region())) == errc::access_denied);
}
