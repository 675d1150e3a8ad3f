#include <system_error>
#include <utility>

#include <cordma/lib/base/signals.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/thread/background_thread.hpp>

namespace cordma::detail {

result<std::thread> start_background_thread(const char* purpose, std::function<void()> body) {
  const signals_blocked meanwhile;
  try {
    return std::thread(std::move(body));
  } catch (const std::system_error& refusal) {
    // Tagged, since a std::thread can be built from anything.
    return {boost::system::in_place_error,
            from_errno(text("starting a thread for ", purpose), refusal.code().value())};
  }
}

}  // namespace cordma::detail
