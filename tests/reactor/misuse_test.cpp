// A debug build ends the program with a message; in others the call is passed to the reactor.
#include <sys/mman.h>

#include <array>
#include <csignal>
#include <thread>

#include <cordma/lib/base/file_descriptor.hpp>

#include "tests/support/child.hpp"
#include "tests/support/harness.hpp"

using namespace test;

namespace {

task<> do_nothing() { co_return; }

task<> wait_until_set(event& signal, std::atomic<bool>& running) {
  running = true;
  running.notify_one();
  must(co_await signal.wait());
}

// The argument is the reactor, the call, and the descriptor for the message.
const role on_the_wrong_thread("on_the_wrong_thread", [](const std::string& argument) {
  dup2(std::stoi(argument.substr(2)), STDERR_FILENO);
  const auto loop = make(argument[0] == 'u' ? reactor_kind::uring : reactor_kind::asio);
  task_group group(*loop);
  event finished(*loop);
  std::atomic<bool> running = false;
  std::jthread owner([&] { loop->run(wait_until_set(finished, running)); });
  running.wait(false);
  if (argument[1] == 'g') group.spawn(do_nothing());
  const auto stray = [&]() -> foreign {
    must(co_await (argument[1] == 's' ? loop->schedule() : loop->sleep_for(1ms)));
    finished.set();
  };
  const foreign frame = stray();
  owner.join();
});

const role destroys_its_running_reactor(
    "destroys_its_running_reactor", [](const std::string& argument) {
      dup2(std::stoi(argument.substr(2)), STDERR_FILENO);
      auto loop = make(argument[0] == 'u' ? reactor_kind::uring : reactor_kind::asio);
      const auto destroy = [&]() -> task<> { co_return loop.reset(); };
      loop->run(destroy());
    });

task<> await_in_a_bare_condition(reactor& loop) {
  if (!co_await loop.sleep_for(1ms)) std::_Exit(1);
}

const role has_a_bare_condition("has_a_bare_condition", [](const std::string& argument) {
  dup2(std::stoi(argument.substr(2)), STDERR_FILENO);
  const auto loop = make(argument[0] == 'u' ? reactor_kind::uring : reactor_kind::asio);
  loop->run(await_in_a_bare_condition(*loop));
});

// What it printed before it aborted, or nothing if it ended well.
std::string last_words(const role& part, reactor_kind kind, char call) {
  const detail::file_descriptor log(memfd_create("stderr", 0));
  const std::string which{kind == reactor_kind::uring ? 'u' : 'a', call};
  const int status = child(part, which + std::to_string(log.get())).wait();
  std::array<char, 1000> words{};
  REQUIRE(pread(log.get(), words.data(), words.size() - 1, 0) >= 0);
  CHECK_MESSAGE(status == (words[0] == 0 ? 0 : 128 + SIGABRT), std::string(words.data()));
  return words.data();
}

}  // namespace

REACTOR_CASE("use from the wrong thread is caught in a debug build") {
  CHECK(last_words(on_the_wrong_thread, kind, 's').empty());
#ifdef NDEBUG
  CHECK(last_words(on_the_wrong_thread, kind, 'w').empty());
#else
  CHECK(last_words(on_the_wrong_thread, kind, 'w')
            .starts_with("cordma: sleep_for was used on the wrong thread"));
  CHECK(last_words(on_the_wrong_thread, kind, 'g')
            .starts_with("cordma: task_group::spawn was used on the wrong thread"));
  CHECK(last_words(destroys_its_running_reactor, kind, '-')
            .starts_with("cordma: a reactor was destroyed before its run() had returned"));
#endif
}

REACTOR_CASE("a task that GCC 12.2 miscompiles is caught in any build, before it runs") {
  const std::string words = last_words(has_a_bare_condition, kind, '-');
  CAPTURE(words);
  CHECK((words.empty() || words.starts_with("cordma: the compiler has miscompiled a task")));
}
