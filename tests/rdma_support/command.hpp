#pragma once

#include <cstdio>
#include <string>

#include <cordma/cordma.hpp>

namespace test {

// A shell command that runs beside the test.
class command {
 public:
  explicit command(std::string line);
  command(const command&) = delete;
  command& operator=(const command&) = delete;
  ~command();

  // Both wait for its end, and throw if it failed.
  std::string output();
  cordma::task<> finished(cordma::reactor& loop);

 private:
  std::string line_;
  std::FILE* pipe_;
};

}  // namespace test
