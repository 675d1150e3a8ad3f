#pragma once

#include <chrono>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail {

// Calls an action at a steady rate, while it runs. Ticks that the reactor was too busy for are one.
class ticker : immovable {
 public:
  static constexpr std::chrono::milliseconds period{100};

  result<> open(watcher& descriptors, callback action);
  void close();
  void set_running(bool running);

 private:
  void on_readable();

  file_descriptor timer_;
  watcher::subscription watch_;
  callback action_;
  bool running_ = false;
};

}  // namespace cordma::detail
