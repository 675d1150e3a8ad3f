#include "tests/stand_in/lag.hpp"

#include <array>
#include <condition_variable>
#include <cstdlib>
#include <random>
#include <string>
#include <thread>

#include "tests/stand_in/census.hpp"
#include "tests/stand_in/queue_pair.hpp"

namespace stand_in::lag {
namespace {

constexpr const char* seed_variable = "CORDMA_STAND_IN_SEED";

struct engine {
  engine() {
    std::thread([this] { run(); }).detach();
  }

  [[noreturn]] void run() {
    for (device_lock held;; catch_up()) {
      if (const moment due = next_due; due == moment::max()) {
        sooner.wait(held);
      } else {
        sooner.wait_until(held, due);
      }
    }
  }

  std::mt19937_64 chance{std::stoull(std::getenv(seed_variable))};
  moment next_due = moment::max();
  std::condition_variable_any sooner;
};

engine& the_engine() {
  static auto* const instance = new engine;  // Its thread runs until the process ends.
  return *instance;
}

}  // namespace

const bool is_on = std::getenv(seed_variable) != nullptr;

moment soon() {
  constexpr std::array longest{2U, 2U, 2U, 20U, 20U, 20U, 100U, 400U};
  std::mt19937_64& chance = the_engine().chance;
  const unsigned most = longest[chance() % longest.size()];
  return moment::clock::now() + std::chrono::microseconds(1 + chance() % most);
}

bool has_come(moment due) {
  if (due <= moment::clock::now()) return true;
  if (engine& device = the_engine(); due < device.next_due) {
    device.next_due = due;
    device.sooner.notify_one();
  }
  return false;
}

void catch_up() {
  if (moment::clock::now() < the_engine().next_due) return;
  the_engine().next_due = moment::max();
  for_each_live<queue_pair>(object::queue_pair, [](queue_pair& each) { each.advance(); });
}

flush_entries pick_flush_entries() {
  constexpr std::array manners{flush_entries::prompt, flush_entries::prompt, flush_entries::missing,
                               flush_entries::stale};
  return manners[the_engine().chance() % manners.size()];
}

}  // namespace stand_in::lag
