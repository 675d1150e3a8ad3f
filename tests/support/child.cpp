#include "tests/support/child.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>
#include <map>
#include <stdexcept>

#include <cordma/lib/base/file_descriptor.hpp>

namespace test {
namespace {

auto& roles() {
  static std::map<std::string, std::function<void(const std::string&)>> all;
  return all;
}

}  // namespace

role::role(const char* role_name, std::function<void(const std::string&)> body) : name(role_name) {
  roles().emplace(name, std::move(body));
}

child::child(const role& part, const std::string& argument) {
  const std::array<const char*, 5> words{"test", "--role", part.name, argument.c_str(), nullptr};
  if (posix_spawn(&id_, "/proc/self/exe", nullptr, nullptr, const_cast<char* const*>(words.data()),
                  environ) != 0) {
    throw std::runtime_error("cannot start a child process");
  }
}

child::~child() {
  if (id_ < 0) return;
  signal(SIGKILL);
  wait();
}

void child::signal(int number) const {
  if (id_ > 0) kill(id_, number);
}

int child::wait() {
  int status = 0;
  while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  id_ = -1;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

cordma::task<int> child::exit_status(cordma::reactor& loop) {
  const cordma::detail::file_descriptor process(static_cast<int>(syscall(SYS_pidfd_open, id_, 0)));
  (co_await loop.readable(process.get())).value();
  co_return wait();
}

void expect_in(const std::string& text, const std::string& part) {
  if (text.find(part) == std::string::npos) {
    throw std::runtime_error("\"" + part + "\" is missing from: " + text);
  }
}

void refuse_system_call(unsigned number) {
  std::array<sock_filter, 4> filter{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    throw std::runtime_error("cannot install a seccomp filter");
  }
}

std::optional<int> play_role_if_asked(int argc, char** argv) {
  if (argc != 4 || std::string_view(argv[1]) != "--role") return std::nullopt;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    roles().at(argv[2])(argv[3]);
    return 0;
  } catch (const std::exception& problem) {
    std::cerr << argv[2] << ": " << problem.what() << '\n';
    return 1;
  }
}

}  // namespace test
