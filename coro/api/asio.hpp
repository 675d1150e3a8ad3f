// cordma with Boost.Asio. Header-only, as the macros that configure Asio change its classes.
#pragma once

#include <cordma/channel.hpp>
#include <cordma/cordma.hpp>
#include <cordma/coro/asio/asio_reactor.hpp>
#include <cordma/coro/asio/asio_stream.hpp>
#include <cordma/coro/asio/async_run.hpp>
#include <cordma/coro/asio/awaitable_awaiter.hpp>
#include <cordma/coro/asio/tokens.hpp>
