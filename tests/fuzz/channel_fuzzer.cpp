// A plain connection says anything to a channel, whose user meanwhile does anything. No sanitizer
// may report, no operation may hang, and no message may be over the limit.
#include <fuzzer/FuzzedDataProvider.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>

#include <cordma/channel.hpp>
#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/channel/frame.hpp>
#include <cordma/lib/channel/hello.hpp>

namespace {

using namespace cordma;
using namespace cordma::detail;
using namespace std::chrono_literals;

constexpr std::size_t limit = 70'000;
constexpr std::size_t offered_size = 65'536;
constexpr connection_options tight{
    .max_message_size = 64, .recv_depth = 8, .close_timeout = 1ms, .cancel_grace = 0ms};

class session {
 public:
  session(FuzzedDataProvider& input, reactor& loop, context& home, slice memory)
      : input_(input), loop_(loop), home_(home), memory_(memory), users_(loop) {}

  task<> run(listener& listening) {
    auto [dialed, answered] =
        co_await when_all(home_.connect(listening.address(), tight), listening.accept());
    raw_ = std::move(dialed.value());
    right_ = (co_await raw_.expose(memory_, rights::read)).value();
    auto hello = channel_hello::write({5, 64, limit}, true);
    if (input_.ConsumeIntegralInRange(0, 15) == 15) {
      hello[input_.ConsumeIntegralInRange<std::size_t>(0, hello.size() - 1)] = any_byte();
    }
    (co_await raw_.send(hello)).value();
    auto opened = co_await channel::open(std::move(answered.value()), {limit});
    if (!opened && opened.error() != errc::protocol_error) std::abort();
    if (opened) victim_ = std::move(*opened);
    while (opened && input_.remaining_bytes() != 0) co_await take_step();
    raw_.abort();
    co_await users_.join();
  }

 private:
  std::byte any_byte() { return std::byte{input_.ConsumeIntegral<std::uint8_t>()}; }
  std::size_t any_size() { return input_.PickValueInArray<std::size_t>({0, 3, 70, offered_size}); }

  // Mostly well-formed, or little would get past the first check.
  std::vector<std::byte> any_frame() {
    const auto kind = static_cast<frame_kind>(input_.ConsumeIntegralInRange(1, 9));
    std::vector<std::byte> frame;
    if (kind <= frame_kind::part) frame.resize(input_.ConsumeIntegralInRange(0, 52));
    if (kind == frame_kind::first || kind == frame_kind::offer) {
      frame.resize(frame.size() + size_field);
      store_little<std::uint64_t>(&frame[frame.size() - size_field], any_size());
    } else if (kind == frame_kind::bundle) {
      for (int left = input_.ConsumeIntegralInRange(1, 5); left != 0; --left) {
        const auto size = input_.ConsumeIntegralInRange<std::uint8_t>(0, 9);
        frame.push_back(std::byte{size});
        frame.resize(frame.size() + 1 + size);
      }
    } else if (kind == frame_kind::grant) {
      const auto region = right_.region().subregion(0, any_size()).to_bytes();
      frame.assign(region.begin(), region.end());
    }
    const auto flags = input_.ConsumeIntegral<std::uint8_t>();
    frame.insert(frame.end(), {static_cast<std::byte>(kind), std::byte(flags & 15),
                               std::byte(flags >> 6), std::byte{0}});
    if (input_.ConsumeIntegralInRange(0, 15) == 15) {
      frame.resize(input_.ConsumeIntegralInRange(1, 64));
      frame[input_.ConsumeIntegralInRange<std::size_t>(0, frame.size() - 1)] = any_byte();
    }
    return frame;
  }

  template <class T>
  task<> use(op<T> operation) {
    result<T> outcome = co_await std::move(operation).stop_on(stop_.get_token());
    if constexpr (std::is_same_v<T, message>) {
      if (outcome && outcome->size() > limit) std::abort();
      if (outcome) held_.push_back(std::move(*outcome));
    }
  }

  task<> take_step() {
    const int step = input_.ConsumeIntegralInRange(0, 15);
    if (step < 6) {
      const auto frame = any_frame();
      std::ignore = co_await raw_.send(frame).timeout(0s);
    }
    if (step == 6) users_.spawn(use(victim_.recv()));
    if (step == 7) users_.spawn(use(victim_.recv(memory_.subslice(offered_size, any_size()))));
    if (step == 8) users_.spawn(use(victim_.send(memory_.subslice(0, any_size()))));
    if (step == 9) std::exchange(stop_, {}).request_stop();
    if (step == 10) held_.clear();
    if (step == 11) users_.spawn(use(victim_.shutdown_send()));
    if (step == 12 && input_.ConsumeBool()) users_.spawn(use(victim_.close()));
    if (step == 13) std::ignore = co_await raw_.recv().timeout(0s);
    if (step >= 14) (co_await loop_.schedule()).value();
  }

  FuzzedDataProvider& input_;
  reactor& loop_;
  context& home_;
  slice memory_;
  connection raw_;
  exposure right_;
  channel victim_;
  std::deque<message> held_;
  std::stop_source stop_;
  task_group users_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static uring_reactor loop;
  static context home(loop);
  static listener listening = home.listen("shm://fuzz-" + std::to_string(getpid()), tight).value();
  static const buffer memory = home.allocate(2 * offered_size).value();
  FuzzedDataProvider input(data, size);
  session one(input, loop, home, memory);
  loop.run(one.run(listening));
  return 0;
}
