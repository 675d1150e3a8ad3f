// A context takes any number of transports.
#include <string>

#include <cordma/coro/context/context_state.hpp>

#include "tests/support/harness.hpp"

using namespace test;

namespace {

// Refuses each connect, in its own name.
class refusing_transport final : public detail::transport {
 public:
  explicit refusing_transport(std::string name) : name_(std::move(name)) {}

  std::string_view scheme() const override { return name_; }
  result<std::unique_ptr<detail::link>> connect(const detail::endpoint&,
                                                const detail::settings&) override {
    return error(errc::refused, name_ + " was asked");
  }
  result<std::unique_ptr<detail::link>> accept(std::unique_ptr<detail::incoming>,
                                               const detail::settings&) override {
    return error(errc::unsupported);
  }
  result<std::unique_ptr<detail::acceptor>> listen(const detail::endpoint&,
                                                   const detail::settings&) override {
    return error(errc::unsupported);
  }
  result<> register_memory(detail::block&) override { return {}; }
  void poll() override {}
  bool arm() override { return true; }
  void close() override {}

 private:
  std::string name_;
};

}  // namespace

TASK_CASE("a context takes twenty transports, and asks the one that an address names",
          reactor& loop) {
  context owner(loop);
  const auto name_of = [](char letter) { return std::string("extra") + letter; };
  for (char letter = 'a'; letter < 'a' + 20; ++letter) {
    detail::context_access::state_of(owner)->add(
        std::make_unique<refusing_transport>(name_of(letter)));
  }
  for (const char letter : {'a', 't'}) {
    const std::string address = name_of(letter) + "://127.0.0.1:1";
    const auto dialed = co_await owner.connect(address);
    CHECK(mentions(dialed.error(), name_of(letter) + " was asked"));
  }
}
