// Channels on the transport under test.
#pragma once

#include <cordma/channel.hpp>

#include "tests/support/bed.hpp"

namespace test {

struct channel_ends {
  channel client, server;
};

task<channel_ends> open_channels(ends fresh, channel_options client = {},
                                 channel_options server = {});
task<channel_ends> connect_channels(bed& t, connection_options wire = {},
                                    channel_options options = {});

}  // namespace test
