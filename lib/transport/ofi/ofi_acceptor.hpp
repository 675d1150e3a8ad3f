// The listener of the libfabric transport, and its connection requests.
#pragma once

#include <memory>
#include <string_view>

#include <cordma/lib/base/keep_for_ever.hpp>
#include <cordma/lib/transport/ofi/passive_endpoint.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail::ofi {

class ofi_incoming final : public incoming {
 public:
  ofi_incoming(std::shared_ptr<passive_endpoint> source, passive_endpoint::connect_request client)
      : passive_(std::move(source)), client_(std::move(client)), scheme_(scheme_of(route())) {}

  ~ofi_incoming() override {
    if (passive_->is_inherited()) keep_for_ever(passive_);
    reject({});
  }

  std::string_view scheme() const override { return scheme_; }
  std::span<const std::byte> private_data() const override { return client_.private_data; }
  void reject(std::span<const std::byte> reason) override {
    if (client_.route && !passive_->is_inherited()) passive_->reject(client_, reason);
  }

  bool has_left() const override { return client_.socket && client_.socket->has_hung_up(); }

  // Valid until the request is answered.
  fi_info& route() const { return *client_.route; }
  std::size_t connection_data_size() const { return passive_->connection_data_size(); }
  // Once `open` has made an endpoint from the request, it can no longer be rejected.
  result<> answer(auto open, auto accept) {
    const auto hold = passive_->lock();
    if (auto opened = open(route()); !opened) return opened;
    const passive_endpoint::connect_request taken = std::move(client_);
    return accept();
  }

 private:
  std::shared_ptr<passive_endpoint> passive_;
  passive_endpoint::connect_request client_;
  std::string_view scheme_;
};

class ofi_acceptor final : public acceptor {
 public:
  // A client that sends no request within the timeout is disconnected.
  ofi_acceptor(watcher& descriptors, std::chrono::milliseconds timeout)
      : descriptors_(descriptors), timeout_(timeout) {}
  ~ofi_acceptor() override {
    watch_.reset();
    if (passive_) passive_->shut_down();
  }

  result<> open(fi_info& route, const endpoint& local) {
    auto made = std::make_shared<passive_endpoint>();
    if (auto opened = made->open(route); !opened) return opened;
    passive_ = std::move(made);
    local_ = local;
    local_.ip = local.ip.with_port(passive_->local().port());
    return start_watching();
  }

 private:
  // If no descriptor is left for a client, the provider's own stays readable.
  static constexpr int most_spurious_wake_ups = 16;

  result<> start_watching() {
    auto watch =
        descriptors_.watch(passive_->descriptor(), callback::to<&ofi_acceptor::on_readable>(this));
    if (!watch) return watch.error();
    watch_ = std::move(*watch);
    return {};
  }

  // Events that are left over need not make the descriptor readable again, so they are read now.
  void on_readable() {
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

  void on_tick() {
    const bool any_silent = passive_->drop_silent_clients(timeout_);
    if (watch_) return ticker_.set_running(any_silent);
    if (start_watching()) on_readable();
  }

  watcher& descriptors_;
  std::chrono::milliseconds timeout_;
  std::shared_ptr<passive_endpoint> passive_;
  watcher::subscription watch_;
  periodic_timer ticker_{descriptors_.timers(), tick_period,
                         callback::to<&ofi_acceptor::on_tick>(this)};
  int spurious_wake_ups_ = 0;
};

}  // namespace cordma::detail::ofi
