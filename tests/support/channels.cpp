#include "tests/support/channels.hpp"

namespace test {

task<channel_ends> open_channels(ends fresh, channel_options client, channel_options server) {
  auto [dialed, answered] = co_await when_all(channel::open(std::move(fresh.client), client),
                                              channel::open(std::move(fresh.server), server));
  co_return channel_ends{must(std::move(dialed)), must(std::move(answered))};
}

task<channel_ends> connect_channels(bed& t, connection_options wire, channel_options options) {
  ends fresh = co_await t.connect(wire);
  co_return co_await open_channels(std::move(fresh), options, options);
}

}  // namespace test
