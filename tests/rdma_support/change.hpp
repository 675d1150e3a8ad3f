// Changes to the network of the throw-away guest. They throw anywhere else.
#pragma once

#include <cstddef>
#include <string>

namespace test {

void require_guest();

// Runs one shell command now, and another to undo it when destroyed.
class change {
 public:
  change(const std::string& apply, std::string undo);
  change(const change&) = delete;
  change& operator=(const change&) = delete;
  ~change();

 private:
  std::string undo_;
};

// Gives both directions these netem settings.
change impair_link(const std::string& settings);
change cut_link();
// By the netem of one interface.
std::size_t dropped_packets(const std::string& interface);

}  // namespace test
