#pragma once

#include <chrono>
#include <iostream>
#include <string>

#include "bench/common/pacer.hpp"

namespace bench {

// Tells stderr how far a run is, when nothing has been printed for a while.
class progress {
 public:
  void report(const std::string& step, double share) {
    if (clock::now() - last_output_ < std::chrono::seconds(2)) return;
    std::cerr << step << ": " << static_cast<int>(share * 100) << "%\n";
    note_output();
  }
  void note_output() { last_output_ = clock::now(); }

 private:
  clock::time_point last_output_ = clock::now();
};

}  // namespace bench
