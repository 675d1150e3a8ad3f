#pragma once

#include <memory>
#include <string>

#include <cordma/cordma.hpp>

#include "bench/perf/plan.hpp"
#include "bench/perf/progress.hpp"
#include "bench/perf/results.hpp"

namespace bench {

// Connections with a recv() pending on both sides. Destroying this closes them.
class idle_connections {
 public:
  explicit idle_connections(cordma::reactor& reactor) : reactor_(reactor), waiters_(reactor) {}

  cordma::task<idle_cost> open(cordma::context& context, const plan& given, progress& shown);
  // Throws if one has ended, since the rows were then measured beside fewer than they claim.
  void check_all_are_open() const;

 private:
  cordma::reactor& reactor_;
  cordma::task_group waiters_;
  // Shared, as the waiters may end after this is gone.
  std::shared_ptr<std::string> first_loss_ = std::make_shared<std::string>();
};

}  // namespace bench
