// Round trips between two threads, each of which sleeps in every round, for strace to count.
// A thread has the name `counted` for exactly the given number of rounds.
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <future>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

#include <cordma/cordma.hpp>
#include <cordma/lib/base/file_descriptor.hpp>

namespace {

using namespace cordma;
using namespace std::chrono_literals;

constexpr std::size_t warm_up_rounds = 10;
// The keepalive timer is set as usual, but does not fire however slow the trace is.
constexpr connection_options options{.keepalive = 1h};

// Tells when another thread sleeps. It makes no call but pread, which the count leaves out.
class sleep_watch {
 public:
  explicit sleep_watch(pid_t thread)
      : status_(::open(("/proc/self/task/" + std::to_string(thread) + "/stat").c_str(),
                       O_RDONLY | O_CLOEXEC)) {}

  void spin_until_asleep() const {
    while (state() != 'S') {
    }
  }

 private:
  char state() const {
    std::array<char, 64> start{};
    if (::pread(status_.get(), start.data(), start.size(), 0) <= 0) {
      throw std::runtime_error("cannot read the other thread's state");
    }
    const std::string_view fields(start.data(), start.size());
    return fields.at(fields.rfind(')') + 2);
  }

  detail::file_descriptor status_;
};

task<> send_to_sleeper(connection& peer, const sleep_watch& other, std::size_t round) {
  other.spin_until_asleep();
  (co_await peer.send(std::as_bytes(std::span(&round, 1)))).value();
}

task<> expect_round(connection& peer, std::size_t round) {
  const result<message> next = co_await peer.recv().timeout(10min);  // which must add no call
  if (!std::ranges::equal(next.value().bytes(), std::as_bytes(std::span(&round, 1)))) {
    throw std::runtime_error("the wrong message arrived");
  }
}

// One more round follows those that are counted, so that the last is like the others.
task<> play(connection& peer, pid_t other_thread, std::size_t rounds, bool begins) {
  const sleep_watch other(other_thread);
  const std::size_t last = warm_up_rounds + rounds;
  for (std::size_t round = 0; round <= last; ++round) {
    if (round == warm_up_rounds) ::prctl(PR_SET_NAME, "counted");
    if (round == last) ::prctl(PR_SET_NAME, "done");
    if (begins) co_await send_to_sleeper(peer, other, round);
    co_await expect_round(peer, round);
    if (!begins) co_await send_to_sleeper(peer, other, round);
  }
}

task<> serve(listener& listening, std::future<pid_t> client_thread, std::size_t rounds) {
  result<connection> peer = co_await listening.accept();
  co_await play(peer.value(), client_thread.get(), rounds, true);
}

task<> call(context& owner, std::string address, std::size_t rounds) {
  result<connection> peer = co_await owner.connect(address, options);
  co_await play(peer.value(), ::getpid(), rounds, false);
  (co_await peer->close()).value();
}

// It ends the process, since the other thread would wait for ever.
template <class Body>
void or_exit(Body body) {
  try {
    body();
  } catch (const std::exception& problem) {
    std::cerr << problem.what() << '\n';
    std::_Exit(1);
  }
}

void run_both(const char* address, std::size_t rounds) {
  uring_reactor loop;
  context owner(loop, {.spin = 0us});
  result<listener> listening = owner.listen(address, options);
  std::promise<pid_t> client_thread;
  auto served = serve(listening.value(), client_thread.get_future(), rounds);
  const std::jthread client([&, target = listening->address()] {
    or_exit([&] {
      client_thread.set_value(::gettid());
      uring_reactor own_loop;
      context own(own_loop, {.spin = 0us});
      own_loop.run(call(own, target, rounds));
    });
  });
  or_exit([&] { loop.run(std::move(served)); });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: ping_pong ADDRESS_TO_LISTEN_ON ROUNDS\n";
    return 2;
  }
  or_exit([&] { run_both(argv[1], std::stoul(argv[2])); });
}
