// What a peer can reach when the kernel gives it no way into this process.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <filesystem>

#include "tests/shm/shm_bed.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

constexpr std::size_t exposed_size = 200'000;

// The kernel then refuses an ordinary user this process's descriptors and memory, as it does across
// containers.
struct sealed_off {
  sealed_off() { REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0); }
  sealed_off(const sealed_off&) = delete;
  sealed_off& operator=(const sealed_off&) = delete;
  ~sealed_off() { prctl(PR_SET_DUMPABLE, 1); }
};

std::size_t arenas_held() {
  std::size_t count = 0;
  for (const auto& each : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    count += read_symlink(each, ignored).string().find("cordma-buffers") != std::string::npos;
  }
  return count;
}

// The argument is the number of arenas that it should end up with, its own included, and the
// address.
const role counting_initiator("counting_initiator", [](const std::string& argument) {
  static std::size_t expected = 0;
  expected = argument[0] - '0';
  run_as_client(argument.substr(1), [](bed& t, connection& peer) -> task<> {
    const remote_region region = co_await next_region(peer);
    const buffer near = t.allocate(exposed_size);
    must(co_await peer.read(near, region));
    if (!holds_pattern(near.bytes(), exposed_size, 1)) throw std::runtime_error("the data differs");
    fill(near.bytes(), 2);
    must(co_await peer.write(near, region));
    must(co_await peer.fetch_add(region, 0));
    expect_in(std::to_string(arenas_held()), std::to_string(expected));
    must(co_await peer.send(bytes_of("done")));
    must(co_await peer.recv());
    expect_in(failure_of(co_await peer.read(near, region)).message(), "access denied");
  });
});

// The argument is 'r', 'w' or 'a', and the address.
const role refused_initiator("refused_initiator", [](const std::string& argument) {
  static char verb = 0;
  verb = argument[0];
  run_as_client(argument.substr(1), [](bed& t, connection& peer) -> task<> {
    const remote_region region = co_await next_region(peer);
    const buffer near = t.allocate(region.length);
    error cause;
    if (verb == 'r') cause = failure_of(co_await peer.read(near, region));
    if (verb == 'w') cause = failure_of(co_await peer.write(near, region));
    if (verb == 'a') cause = failure_of(co_await peer.fetch_add(region.subregion(4096, 8), 1));
    expect_in(cause.message(), "access denied");
  });
});

// The second of two pages is protected, or lies beyond the end of its file.
task<> lose_exposed_page(shm_bed& t, char verb, bool by_truncation) {
  const detail::file_descriptor file(memfd_create("exposed", MFD_CLOEXEC));
  must(ftruncate(file.get(), 8192) == 0 ? result<>() : errc::device_error);
  auto* const pages = static_cast<std::byte*>(
      mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0));
  {
    const buffer memory = must(t.context.register_memory({pages, 8192}));
    child initiator(refused_initiator, verb + t.listening.address());
    connection peer = must(co_await t.listening.accept());
    const exposure right =
        must(co_await peer.expose(memory, rights::read | rights::write | rights::atomic));
    const int lost = by_truncation
                         ? ftruncate(file.get(), 4096)
                         : mprotect(pages + 4096, 4096, verb == 'r' ? PROT_NONE : PROT_READ);
    must(lost == 0 ? result<>() : errc::device_error);
    co_await advertise(peer, right);
    expect_in(failure_of(co_await peer.recv()).message(), "unmapped or protected");
    expect_in(std::to_string(co_await initiator.exit_status(t.loop)) + ";", "0;");
  }
  munmap(pages, 8192);
}

task<> lose_pages_each_way(shm_bed& t) {
  for (const char verb : {'r', 'w', 'a'}) {
    for (const bool by_truncation : {false, true})
      co_await lose_exposed_page(t, verb, by_truncation);
  }
}

const role confined_owner("confined_owner", [](const std::string&) {
  refuse_system_call(SYS_process_vm_readv);
  refuse_system_call(SYS_process_vm_writev);
  run_on(reactor_kind::uring, lose_pages_each_way);
});

}  // namespace

TASK_CASE("only a peer that can take the arena from /proc has it", shm_bed& t) {
  for (const bool may_take : {true, false}) {
    child initiator(counting_initiator, (may_take ? "2" : "1") + t.listening.address());
    connection peer = must(co_await t.listening.accept());
    std::optional<sealed_off> seal;
    if (!may_take) seal.emplace();
    shared_memory far =
        co_await t.share(peer, exposed_size, rights::read | rights::write | rights::atomic);
    fill(far.memory.bytes(), 1);
    co_await advertise(peer, far.right);
    must(co_await peer.recv());
    CHECK(holds_pattern(far.memory.bytes(), exposed_size, 2));
    must(co_await far.right.revoke());
    must(co_await peer.send(bytes_of("revoked")));
    CHECK(co_await initiator.exit_status(t.loop) == 0);
  }
}

TASK_CASE("exposed memory that has become inaccessible fails the access, not its owner",
          shm_bed& t) {
  const sealed_off seal;
  co_await lose_pages_each_way(t);
  child confined(confined_owner, "");
  CHECK(co_await confined.exit_status(t.loop) == 0);
}
