#include "tests/names/fake_resolver.hpp"

#include <dlfcn.h>
#include <netdb.h>

#include <atomic>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/stand_in/stand_in.hpp"

namespace test {
namespace {

// Atomics, since a forked child could find a mutex locked.
std::atomic<int> is_held = 0;
std::atomic<std::size_t> slow_calls = 0, slow_running = 0, slow_peak = 0;

void wait_for_release() {
  ++slow_calls;
  const std::size_t now = ++slow_running;
  for (std::size_t peak = slow_peak; peak < now && !slow_peak.compare_exchange_weak(peak, now);) {
  }
  is_held.wait(1);
  --slow_running;
}

std::vector<const char*> addresses_of(const char* host) {
  const std::string_view name = host;
  if (name.starts_with("slow")) wait_for_release();
  if (name.starts_with("slow") || name == "quick.test") return {"127.0.0.1"};
  if (name != "twice.test" && name != "many.test") return {host};
  std::vector<const char*> found(name == "twice.test" ? 1 : 20, stand_in::ipv4_address);
  found.push_back(stand_in::ipv6_address);
  return found;
}

}  // namespace

slow_resolver::slow_resolver() {
  slow_calls = slow_peak = 0;
  is_held = 1;
}

slow_resolver::~slow_resolver() {
  release();
  while (running() != 0) std::this_thread::yield();
}

void slow_resolver::release() {
  is_held = 0;
  is_held.notify_all();
}

std::size_t slow_resolver::calls() const { return slow_calls; }
std::size_t slow_resolver::running() const { return slow_running; }
std::size_t slow_resolver::most_at_once() const { return slow_peak; }

}  // namespace test

// The C library makes the entries from numbers, so that its freeaddrinfo can take them.
int getaddrinfo(const char* name, const char* service, const addrinfo* req, addrinfo** pai) {
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(::dlsym(RTLD_NEXT, "getaddrinfo"));
  addrinfo numeric = req != nullptr ? *req : addrinfo{};
  numeric.ai_flags |= AI_NUMERICHOST;
  if (name == nullptr) return real(name, service, &numeric, pai);
  for (const char* each : test::addresses_of(name)) {
    if (const int code = real(each, service, &numeric, pai); code != 0) return code;
    while (*pai != nullptr) pai = &(*pai)->ai_next;
  }
  return 0;
}
