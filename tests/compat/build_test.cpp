// Shows that this program was built as `tools/dev compat` meant it to be:
//   CORDMA_TEST_BUILD  the Boost, Asio's backend, and "rtti" or "no-rtti", as in "1.81 epoll rtti"
#include <boost/version.hpp>

#include <filesystem>
#include <string>

#include "tests/support/bed.hpp"
#include "tests/support/process.hpp"

using namespace test;

namespace {

int descriptors_of_kind(const std::string& kind) {
  int found = 0;
  for (const int number : descriptor_numbers()) {
    std::error_code gone;  // as is the one that listed them
    const auto file =
        std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(number), gone);
    if (file == "anon_inode:[" + kind + "]") ++found;
  }
  return found;
}

// By what the kernel has opened for the reactor that the other cases get.
std::string backend_in_use() {
  const int rings = descriptors_of_kind("io_uring");
  const int sets = descriptors_of_kind("eventpoll");
  const auto loop = make(reactor_kind::asio);
  const auto nap = [&]() -> task<> { must(co_await loop->sleep_for(1ms)); };
  loop->run(nap());
  return std::string(descriptors_of_kind("io_uring") > rings ? "io_uring" : "") +
         (descriptors_of_kind("eventpoll") > sets ? "epoll" : "");
}

#ifdef __cpp_rtti
constexpr const char* rtti = "rtti";
#else
constexpr const char* rtti = "no-rtti";
#endif

}  // namespace

TEST_CASE("it has the Boost, the backend and the RTTI that were asked for") {
  const std::string boost =
      std::to_string(BOOST_VERSION / 100000) + "." + std::to_string(BOOST_VERSION / 100 % 1000);
  CHECK(boost + " " + backend_in_use() + " " + rtti == setting("CORDMA_TEST_BUILD"));
}
