#pragma once

#include <cordma/coro/core/deferred_handler.hpp>
#include <cordma/lib/memory/slice.hpp>

namespace cordma::detail {

// A protocol that has taken a connection over, as that connection sees it. Used on the strand.
// Its news is that something may have arrived, finished, found room or ended; on that, too, it may
// drop the connection.
class upper_protocol : public deferred_handler, immovable {
 public:
  // The context is closing. It may drop the connection.
  virtual void close_in_background() = 0;
  // It must be done with that memory on return.
  virtual void release_memory(const extent&) {}

 protected:
  ~upper_protocol() = default;
};

}  // namespace cordma::detail
