#include "tests/stand_in/census.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "tests/stand_in/events.hpp"
#include "tests/stand_in/script_state.hpp"

namespace stand_in {
namespace {

constexpr std::array object_names{"device list",
                                  "protection domain",
                                  "region",
                                  "window",
                                  "completion channel",
                                  "completion queue",
                                  "queue pair",
                                  "shared receive queue",
                                  "event channel",
                                  "id",
                                  "flow"};

struct census {
  std::array<std::vector<std::uintptr_t>, object_names.size()> rolls;
  // In the order asked for, which is one that works.
  std::vector<std::pair<const void*, std::function<void()>>> abandoned;
};

census& the_census() {
  static auto* const instance = new census;  // What it counts may outlive static objects.
  return *instance;
}

}  // namespace

std::vector<std::uintptr_t>& roll_of(object kind) {
  return the_census().rolls[static_cast<std::size_t>(kind)];
}

void strike_off(object kind, const void* gone) {
  std::erase(roll_of(kind), ~reinterpret_cast<std::uintptr_t>(gone));
  std::erase_if(the_census().abandoned, [&](const auto& each) { return each.first == gone; });
}

int destroy_unless(int number, const void* doomed, std::function<void()> destroy) {
  auto& all = the_census().abandoned;
  if (number != 0 && number != EBUSY) note(&history::failed_destructions);
  if (number == 0) {
    destroy();
  } else if (std::ranges::none_of(all, [&](const auto& each) { return each.first == doomed; })) {
    all.emplace_back(doomed, std::move(destroy));
  }
  return number;
}

std::map<std::string, std::size_t> live_objects() {
  const device_lock held;
  std::map<std::string, std::size_t> live{{"unacknowledged event", event_debt::owed_in_all()}};
  for (std::size_t kind = 0; kind < object_names.size(); ++kind) {
    live[object_names[kind]] = the_census().rolls[kind].size();
  }
  std::erase_if(live, [](const auto& each) { return each.second == 0; });
  return live;
}

std::size_t destroy_abandoned() {
  const device_lock held;
  const auto all = std::exchange(the_census().abandoned, {});
  for (const auto& each : all) each.second();
  return all.size();
}

}  // namespace stand_in
