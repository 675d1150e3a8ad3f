// Runs a part of the test program in a process of its own.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include <cordma/cordma.hpp>

namespace test {

// Define one at namespace scope. The process fails if the function throws.
struct role {
  role(const char* role_name, std::function<void(const std::string& argument)> body);
  const char* name;
};

class child {
 public:
  child(const role& part, const std::string& argument);
  child(const child&) = delete;
  child& operator=(const child&) = delete;
  ~child();

  void signal(int number) const;
  // Sends SIGSTOP, and ends when that has taken effect.
  cordma::task<> stop(cordma::reactor& loop) const;
  // Both give the exit status.
  int wait();
  cordma::task<int> exit_status(cordma::reactor& loop);

 private:
  pid_t id_ = -1;
};

// Its status, or 128 and the signal that ended it.
int wait_for_exit(pid_t process);

// Runs the body in a forked copy of this process, and gives its exit status: 1 if it throws.
int run_forked(const std::function<void()>& body);

// Throws unless the text contains the part: a role's way to check.
void expect_in(const std::string& text, const std::string& part);

// From now on that call fails with EPERM in this process.
void refuse_system_call(unsigned number);

std::optional<int> play_role_if_asked(int argc, char** argv);

}  // namespace test
