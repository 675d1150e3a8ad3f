#include "tests/stand_in/events.hpp"

#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdlib>

namespace stand_in {
namespace {

std::condition_variable_any& acknowledgements() {
  static auto* const instance = new std::condition_variable_any;  // It must outlive static objects.
  return *instance;
}

}  // namespace

doorbell::doorbell() : counter_(::eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)) {}

// With writev, so that a trace can tell the device's work from the library's own writes.
void doorbell::ring() {
  eventfd_t one = 1;
  const iovec part{&one, sizeof one};
  if (::writev(descriptor(), &part, 1) < 0) std::abort();  // Its user has closed it.
}

bool doorbell::answer(device_lock& held) {
  eventfd_t one = 0;
  held.unlock();
  const bool rung = ::read(descriptor(), &one, sizeof one) > 0;
  held.lock();
  return rung;
}

void event_debt::acknowledge(unsigned count) {
  owed_ -= count;
  total -= count;
  acknowledgements().notify_all();
}

void event_debt::await_settlement(device_lock& held) const {
  acknowledgements().wait(held, [this] { return owed_ == 0; });
}

}  // namespace stand_in
