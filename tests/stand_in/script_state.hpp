// The script, as the rest of the stand-in sees it.
#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "tests/stand_in/device_lock.hpp"
#include "tests/stand_in/script.hpp"

namespace stand_in {

struct script_state {
  struct replacement {
    std::size_t after;
    rdma_cm_event_type type;
    int status;
  };

  bool holds(stage what) const { return held[static_cast<std::size_t>(what)]; }

  std::bitset<8> held;
  flush_entries flushes = flush_entries::prompt;
  call_failure failure;
  std::map<std::string, std::function<void()>> actions;
  std::optional<replacement> other_event;
  std::size_t missed_resolutions = 0;
  std::vector<std::vector<std::byte>> frames_sent;
  ibv_fork_status fork_status = IBV_FORK_UNNEEDED;
  bool cuts_private_data = false;
  history seen;
};

// Null until the first reset(), so that a program with no script pays one comparison for it.
inline constinit script_state* the_script = nullptr;

inline bool is_held(stage what) { return the_script != nullptr && the_script->holds(what); }

inline void note(std::size_t history::* what) {
  if (the_script != nullptr) ++(the_script->seen.*what);
}

int play_script(device_lock& held, const char* call);

// Each call that can fail begins with this. It gives the errno to fail with, or 0.
inline int scripted_failure(device_lock& held, const char* call) {
  return the_script != nullptr ? play_script(held, call) : 0;
}

}  // namespace stand_in
