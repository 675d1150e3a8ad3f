#include <cordma/lib/base/keep_for_ever.hpp>
#include <cordma/lib/transport/ofi/ofi_acceptor.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>

namespace cordma::detail::ofi {
namespace {

// With no descriptor left for a caller, the provider's stays readable.
constexpr int most_spurious_wake_ups = 16;

}  // namespace

ofi_incoming::ofi_incoming(std::shared_ptr<passive_endpoint> source,
                           passive_endpoint::connect_request client)
    : passive_(std::move(source)), client_(std::move(client)), scheme_(scheme_of(route())) {}

ofi_incoming::~ofi_incoming() {
  if (passive_->is_inherited()) keep_for_ever(passive_);
  reject({});
}

void ofi_incoming::reject(std::span<const std::byte> reason) {
  if (client_.route && !passive_->is_inherited()) passive_->reject(client_, reason);
}

ofi_acceptor::~ofi_acceptor() {
  watch_.reset();
  if (passive_) passive_->shut_down();
}

result<> ofi_acceptor::open(fi_info& route, const endpoint& local) {
  auto made = std::make_shared<passive_endpoint>();
  if (auto opened = made->open(route); !opened) return opened;
  passive_ = std::move(made);
  local_ = local;
  local_.ip = local.ip.with_port(passive_->local().port());
  return start_watching();
}

result<> ofi_acceptor::start_watching() {
  auto watch =
      descriptors_.watch(passive_->descriptor(), callback::to<&ofi_acceptor::on_readable>(this));
  if (!watch) return watch.error();
  watch_ = std::move(*watch);
  return {};
}

// Events that are left over need not make the descriptor readable again, so they are read now.
void ofi_acceptor::on_readable() {
  passive_endpoint::event_batch found;
  std::size_t rounds = 0;
  do {
    found = passive_->take_events();
    spurious_wake_ups_ = found.any ? 0 : spurious_wake_ups_ + 1;
    for (passive_endpoint::connect_request& each : found.requests) {
      offer(std::make_unique<ofi_incoming>(passive_, std::move(each)));
    }
  } while (found.has_more && ++rounds < most_spurious_wake_ups);
  if (found.has_more || spurious_wake_ups_ >= most_spurious_wake_ups) watch_.reset();
  ticker_.set_running(!watch_ || found.has_silent_clients);
}

void ofi_acceptor::on_tick() {
  const bool any_silent = passive_->drop_silent_clients(timeout_);
  if (watch_) return ticker_.set_running(any_silent);
  if (start_watching()) on_readable();
}

}  // namespace cordma::detail::ofi
