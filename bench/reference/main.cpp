// Runs one of the measurements that cordma's are held against.
#include <iomanip>
#include <iostream>
#include <map>
#include <string>

#include "bench/common/units.hpp"
#include "bench/reference/references.hpp"
#include "examples/program.hpp"

namespace {

using namespace bench;

const std::map<std::string, style> styles{{"uring-task", style::uring_task},
                                          {"asio-task", style::asio_task},
                                          {"asio-awaitable", style::asio_awaitable}};

timing measure(const std::string& work, style chosen, std::chrono::nanoseconds time) {
  if (work == "hand-over") return time_hand_over(time);
  if (work == "memcpy") return time_memcpy(time);
  if (work == "asio-tcp") return time_asio_tcp(time);
  return time_style(chosen, work == "stream" ? traffic::stream : traffic::ping_pong, time);
}

}  // namespace

int main(int argc, char** argv) {
  std::string work;
  std::string style_name = "uring-task";
  std::chrono::nanoseconds time = std::chrono::seconds(1);
  example::program program(
      "Times one piece of work on the first two cores that it may use; pick them with taskset.\n"
      "Half a round trip counts as one operation.");
  program.choice("work", work, {"hand-over", "memcpy", "asio-tcp", "ping-pong", "stream"},
                 "A bare cache line; 1 MiB; 64 B over loopback TCP; 64 B over cordma's shm");
  program.choice("--style", style_name, {"uring-task", "asio-task", "asio-awaitable"},
                 "The reactor and the coroutine type of ping-pong and stream");
  program.option(
      "--time", [&](const std::string& given) { time = read_positive_time(given); },
      "Such as 200ms; by default 1s");
  return program.run(argc, argv, [&] {
    const timing found = measure(work, styles.at(style_name), time);
    std::cout << std::fixed << std::setprecision(2) << found.operations << " operations, "
              << static_cast<double>(found.took.count()) / static_cast<double>(found.operations)
              << " ns each\n";
  });
}
