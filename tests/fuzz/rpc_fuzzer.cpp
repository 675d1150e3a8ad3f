// A plain connection says anything to an RPC server or client, whose user meanwhile does anything.
// No sanitizer may report, and nothing may hang.
#include <fuzzer/FuzzedDataProvider.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>

#include <cordma/lib/channel/frame.hpp>
#include <cordma/lib/rpc/record.hpp>
#include <cordma/rpc.hpp>

namespace {

using namespace cordma;
using namespace cordma::detail;
using namespace std::chrono_literals;

constexpr std::size_t limit = 70'000;
constexpr connection_options tight{
    .max_message_size = 512, .recv_depth = 64, .close_timeout = 1ms, .cancel_grace = 0ms};

class session {
 public:
  session(FuzzedDataProvider& input, reactor& loop, context& home, slice memory)
      : input_(input), loop_(loop), home_(home), memory_(memory), users_(loop) {}

  task<> talk_to_a_server(const std::string& address) {
    auto server = rpc::server::open(home_, address, {tight, limit, 3}).value();
    server.on("m", [this](rpc::request call) { return handle(std::move(call)); });
    users_.spawn(server.run());
    raw_ = (co_await home_.connect(address, tight)).value();
    co_await talk(true, [&] {
      if (input_.ConsumeIntegralInRange(0, 7) == 7) users_.spawn(use(server.drain()));
    });
    users_.request_stop();
    co_await users_.join();
  }

  task<> talk_to_a_client(const std::string& address) {
    listener listening = home_.listen(address, tight).value();
    rpc::client client(home_, address, {tight, limit});
    const auto call = [&] {
      users_.spawn(use(client.call("m", part().bytes(), {part(), part()})));
    };
    call();
    raw_ = (co_await listening.accept()).value();
    listening.close();
    co_await talk(false, call);
    users_.request_stop();
    co_await users_.join();
  }

 private:
  std::size_t any_size() {
    return input_.PickValueInArray<std::size_t>({0, 1, 3, 300, 600, limit});
  }
  slice part() { return memory_.subslice(0, any_size()); }

  template <class T>
  task<> use(op<T> operation) {
    std::ignore = co_await std::move(operation).stop_on(stop_.get_token());
  }

  task<> handle(rpc::request call) {
    if (call.bytes().size() > limit) std::abort();
    for (int left = input_.ConsumeIntegralInRange(0, 3); left != 0; --left) {
      const int step = input_.ConsumeIntegralInRange(0, 4);
      if (step == 0) co_await use(call.reply(part().bytes()));
      if (step == 1) users_.spawn(use(call.read(part())));
      if (step == 2) co_await use(call.write(part()));
      if (step == 3) call.fail("no");
      if (step == 4) held_.push_back(std::exchange(call, {}));
    }
  }

  // Mostly well-formed, or little would get past the first check.
  std::vector<std::byte> any_frame(bool is_client) {
    using enum rpc_kind;
    rpc_record record{is_client
                          ? input_.PickValueInArray({call, call, more, cancel, done, progress})
                          : input_.PickValueInArray({reply, more, failure, proceed, fetch, deliver,
                                                     withdraw, allowance, draining}),
                      input_.ConsumeIntegralInRange<std::uint8_t>(0, 2),
                      input_.ConsumeIntegralInRange<std::uint16_t>(0, 3)};
    for (std::uint64_t& word : record.words) word = any_size();
    record.bytes = memory_.bytes().first(input_.PickValueInArray({0, 1, 3, 300}));
    if (record.kind == call) record.detail = 1, record.name = std::as_bytes(std::span("m", 1));
    if (record.kind == fetch || record.kind == deliver) {
      record.words[rpc_record::address] = right_.region().address;
      record.words[rpc_record::key] = right_.region().key;
    }
    std::vector<std::byte> frame(record.size() + frame_trailer::size);
    record.write(frame.data());
    frame[record.size()] = std::byte{1};
    frame[record.size() + 2] = std::byte(std::exchange(owed_credits_, 0));
    if (input_.ConsumeIntegralInRange(0, 15) == 15) {
      frame[input_.ConsumeIntegralInRange<std::size_t>(0, frame.size() - 1)] =
          std::byte{input_.ConsumeIntegral<std::uint8_t>()};
    }
    return frame;
  }

  task<> talk(bool is_client, std::function<void()> act) {
    right_ = (co_await raw_.expose(memory_, rights::read | rights::write)).value();
    const auto hello = rpc_hello::write({5, 512, limit}, is_client);
    (co_await raw_.send(hello)).value();
    (co_await raw_.recv()).value();
    while (input_.remaining_bytes() != 0) {
      const int step = input_.ConsumeIntegralInRange(0, 15);
      if (step < 6) {
        const auto frame = any_frame(is_client);
        std::ignore = co_await raw_.send(frame).timeout(0s);
      } else if (step < 8) {
        const auto got = co_await raw_.recv().timeout(0s);
        if (got && got->bytes()[got->size() - frame_trailer::size] == std::byte{1}) ++owed_credits_;
      }
      if (step == 8) act();
      if (step == 9) std::exchange(stop_, {}).request_stop();
      if (step == 10) held_.clear();
      if (step > 10) (co_await loop_.schedule()).value();
    }
    raw_.abort();
  }

  FuzzedDataProvider& input_;
  reactor& loop_;
  context& home_;
  slice memory_;
  connection raw_;
  exposure right_;
  std::uint8_t owed_credits_ = 0;
  std::deque<rpc::request> held_;
  std::stop_source stop_;
  task_group users_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static uring_reactor loop;
  static context home(loop);
  static const std::string address = "shm://rpc-fuzz-" + std::to_string(getpid());
  static const buffer memory = home.allocate(limit).value();
  FuzzedDataProvider input(data, size);
  session one(input, loop, home, memory);
  loop.run(input.ConsumeBool() ? one.talk_to_a_server(address) : one.talk_to_a_client(address));
  return 0;
}
