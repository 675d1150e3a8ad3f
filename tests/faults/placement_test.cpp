// Memory options that need a second NUMA node, or the system's settings.
#include "tests/faults/guest_bed.hpp"
#include "tests/rdma_support/uring_case.hpp"
#include "tests/support/pages.hpp"

using namespace test;

URING_CASE("pages come from the node that was asked for, though no CPU is there", guest_bed& t) {
  for (const std::size_t size : {100, 3 << 20}) {
    for (const bool huge : {false, true}) {
      for (const int node : {1, 0}) {
        const buffer memory =
            must(t.context.allocate(size, {.numa_node = node, .huge_pages = huge}));
        CHECK(node_of(&memory.bytes().front()) == node);
        CHECK(node_of(&memory.bytes().back()) == node);
      }
    }
  }
  co_return;
}

URING_CASE("without transparent huge pages, reserved ones serve, or the error says how many",
           guest_bed& t) {
  const std::string setting = " > /sys/kernel/mm/transparent_hugepage/shmem_enabled";
  const change denied("echo deny" + setting, "echo never" + setting);
  const memory_options options{.numa_node = 1, .huge_pages = true};
  const error cause = t.context.allocate(3 << 20, options).error();
  CHECK(cause == errc::resource_limit);
  CHECK(mentions(cause, "reserve 2 more with `sysctl vm.nr_hugepages`"));

  const change reserved("echo 4 > /proc/sys/vm/nr_hugepages", "echo 0 > /proc/sys/vm/nr_hugepages");
  const buffer memory = must(t.context.allocate(3 << 20, options));
  CHECK(mapping_kib(memory.bytes().data(), "KernelPageSize:") == 2048);
  CHECK(node_of(&memory.bytes().back()) == 1);
  const buffer near = t.allocate_pattern(1000, 1);
  ends remote = co_await t.connect();
  listener listening = must(t.context.listen("shm://reserved-huge-pages"));
  auto [client, server] =
      co_await when_all(t.context.connect(listening.address()), listening.accept());
  ends local{must(std::move(client)), must(std::move(server))};
  for (ends* both : {&remote, &local}) {
    const slice part = memory.subslice(both == &local ? 0 : 2 << 20, near.size());
    const exposure right = must(co_await both->server.expose(part, rights::write));
    must(co_await both->client.write(near, right.region()));
    CHECK(holds_pattern(part.bytes(), near.size(), 1));
  }
}
