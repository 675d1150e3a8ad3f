#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <string>

namespace example {

// On standard error. A terminal gets one line that is redrawn; a pipe gets a line for each tenth.
class progress_bar {
 public:
  explicit progress_bar(std::uint64_t total) : total_(total) { show(0); }
  progress_bar(const progress_bar&) = delete;
  progress_bar& operator=(const progress_bar&) = delete;
  ~progress_bar() {
    if (on_terminal_) std::fputc('\n', stderr);
  }

  void show(std::uint64_t done) {
    const int percent = done == total_ ? 100 : static_cast<int>(100.0L * done / total_);
    const int step = on_terminal_ ? percent : percent / 10;
    if (step == shown_) return;
    shown_ = step;
    const std::string bar(static_cast<std::size_t>(percent) * 30 / 100, '#');
    std::fprintf(stderr, "%s[%-30s] %3d%% of %.1f MiB%s", on_terminal_ ? "\r" : "", bar.c_str(),
                 percent, static_cast<double>(total_) / (1 << 20), on_terminal_ ? "" : "\n");
  }

 private:
  std::uint64_t total_;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  int shown_ = -1;
};

}  // namespace example
