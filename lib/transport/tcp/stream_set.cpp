#include <algorithm>

#include <cordma/lib/transport/tcp/stream_set.hpp>

namespace cordma::detail::tcp {
namespace {

constexpr std::size_t input_size = std::size_t{64} << 10;
constexpr std::size_t most_quiet_polls = 512;  // about 100 us
constexpr int most_drain_ticks = 2;            // The first may come at once.

}  // namespace

result<> stream_set::open() {
  if (!cache_) {
    auto pages = mapping::anonymous(output_size + input_size);
    if (!pages) return pages.error();
    scratch_ = std::move(*pages);
    cache_ = std::make_shared<buffer_cache>();
  }
  return sockets_.open(reactor_);
}

result<stream*> stream_set::add(tcp_socket socket, std::chrono::milliseconds keepalive,
                                stream::user& owner) {
  socket.keep_alive(keepalive);
  const std::uint64_t id = streams_.insert(nullptr);
  stream& added = *(*streams_.find(id) =
                        std::make_unique<stream>(*this, id, std::move(socket), keepalive, owner));
  auto watch =
      sockets_.watch_once(added.socket().descriptor(), callback::to<&stream::on_event>(&added));
  if (!watch) {
    erase(id);
    return watch.error();
  }
  added.watch_ = std::move(*watch);
  return &added;
}

void stream_set::keep_polling(stream& member) {
  member.quiet_polls_ = 0;
  member.list_hook<is_polled>::unlink();
  polled_.push_back(member);
  if (polled_.size() > most_polled_) polled_.front().await_event();
}

void stream_set::poll_streams() {
  for_each_removable(polled_, [](stream& each) {
    if (each.receive()) {
      each.quiet_polls_ = 0;
    } else if (++each.quiet_polls_ > most_quiet_polls) {
      each.await_event();
    }
  });
}

void stream_set::arm() {
  while (!is_empty(polled_)) polled_.front().await_event();
}

void stream_set::start_ticking(stream& member) {
  if (member.list_hook<is_ticked>::is_linked()) return;
  ticked_.push_back(member);
  if (!next_tick_.is_set()) reactor_.timers().set_after(next_tick_, tick_period);
}

void stream_set::on_tick() {
  list<stream, is_ticked> due;
  due.splice(due.end(), ticked_);
  while (!is_empty(due)) {
    stream& next = take_front(due);
    ticked_.push_back(next);
    next.on_tick();
  }
  if (!is_empty(ticked_)) reactor_.timers().set_after(next_tick_, tick_period);
}

// What a socket has taken, the kernel delivers after it is closed.
bool stream_set::is_draining() const {
  return std::ranges::any_of(ticked_, [](const stream& each) {
    return !each.unsent_.empty() && each.linger_ticks_ < most_drain_ticks;
  });
}

bool stream_set::awaits_hang_up() const {
  return std::ranges::any_of(ticked_, [](const stream& each) {
    return each.user_ == nullptr && each.linger_ticks_ < most_drain_ticks;
  });
}

void stream_set::close() {
  next_tick_.cancel();
  streams_ = {};
  sockets_.close();
}

}  // namespace cordma::detail::tcp
