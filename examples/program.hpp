// What the programs share: flags, the choice of reactor, signals and the exit status.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <cordma/cordma.hpp>

namespace CLI {
class App;
}

namespace example {

class program {
 public:
  explicit program(const std::string& description);
  ~program();

  // A name without dashes is a required argument. The variable's value is the default.
  void option(const std::string& name, std::string& value, const std::string& help);
  void option(const std::string& name, std::size_t& value, const std::string& help);
  // `read` takes what was typed, and throws std::invalid_argument if that is wrong.
  void option(const std::string& name, std::function<void(const std::string&)> read,
              const std::string& help);
  // One of these words, in any letter case.
  void choice(const std::string& name, std::string& value, const std::vector<std::string>& words,
              const std::string& help);
  void flag(const std::string& name, bool& value, const std::string& help);
  // Once the flags are read.
  bool was_given(const std::string& name) const;

  // These read the flags, call `body`, and give the exit status: 1 for a bad flag or an exception,
  // whose message they print. The second adds --reactor, and runs the task on that.
  int run(int argc, char** argv, const std::function<void()>& body);
  int run_task(int argc, char** argv, const std::function<cordma::task<>(cordma::reactor&)>& body);

 private:
  std::unique_ptr<CLI::App> flags_;
};

// The value of a flag, if it is in range. Throws std::invalid_argument.
std::size_t within(const std::string& flag, std::size_t value, std::size_t least, std::size_t most);
// The same for --timeout-ms.
std::chrono::milliseconds time_limit(std::size_t milliseconds);

// cordma::make_reactor(), for a program that includes no Asio header.
std::unique_ptr<cordma::reactor> any_reactor();

// Those that the process may run on.
std::vector<unsigned> usable_cpus();

// Adds libfabric if the address may need it, since loading that takes time. A plain host:port does
// without where it is not installed.
void add_transports_for(cordma::context& context, const std::string& address);

// Runs the task, and stops it on SIGINT or SIGTERM.
cordma::task<> until_signal(cordma::reactor& reactor, cordma::task<> work);

}  // namespace example
