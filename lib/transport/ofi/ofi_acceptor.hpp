#pragma once

#include <memory>
#include <string_view>

#include <cordma/lib/transport/ofi/passive_endpoint.hpp>
#include <cordma/lib/transport/transport.hpp>

namespace cordma::detail::ofi {

class ofi_incoming final : public incoming {
 public:
  ofi_incoming(std::shared_ptr<passive_endpoint> source, passive_endpoint::connect_request client);
  ~ofi_incoming() override;

  std::string_view scheme() const override { return scheme_; }
  std::span<const std::byte> private_data() const override { return client_.private_data; }
  void reject(std::span<const std::byte> reason) override;
  bool has_left() const override { return client_.socket && client_.socket->has_hung_up(); }

  // Until it is answered.
  fi_info& route() const { return *client_.route; }
  std::size_t connection_data_size() const { return passive_->connection_data_size(); }
  // Once `open` has made an endpoint of it, it can no longer be rejected.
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
  // A caller that says nothing within the patience is hung up on.
  ofi_acceptor(watcher& descriptors, std::chrono::milliseconds timeout)
      : descriptors_(descriptors), timeout_(timeout) {}
  ~ofi_acceptor() override;

  result<> open(fi_info& route, const endpoint& local);

 private:
  result<> start_watching();
  void on_readable();
  void on_tick();

  watcher& descriptors_;
  std::chrono::milliseconds timeout_;
  std::shared_ptr<passive_endpoint> passive_;
  watcher::subscription watch_;
  periodic_timer ticker_{descriptors_.timers(), tick_period,
                         callback::to<&ofi_acceptor::on_tick>(this)};
  int spurious_wake_ups_ = 0;
};

}  // namespace cordma::detail::ofi
