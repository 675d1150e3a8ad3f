
#include <cordma/coro/mesh/handshake.hpp>
#include <cordma/lib/base/random.hpp>
#include <cordma/lib/error/explain.hpp>

namespace cordma::detail {
namespace {

error explain_silence(const error& cause, const connection_options& options) {
  if (cause == errc::closed) {
    return {errc::protocol_error,
            "the peer closed without a greeting; it is no mesh, or one that is closing"};
  }
  if (cause != errc::timed_out) return cause;
  return {errc::timed_out,
          text("no greeting within connect_timeout (", options.connect_timeout.count(),
               " ms); the peer is no mesh, or its reactor is not running")};
}

}  // namespace

mesh_terms::mesh_terms(std::string listen_address, const mesh_options& given)
    : address(std::move(listen_address)),
      instance(random_word()),
      private_data(given.connection.private_data.begin(), given.connection.private_data.end()),
      source_address(given.connection.source_address),
      options(given) {
  options.connection.private_data = private_data;
  options.connection.source_address = source_address;
}

mesh_handshake::mesh_handshake(const mesh_terms& terms, op<connection> connecting,
                               callback on_ready)
    : terms_(terms), on_ready_(on_ready), is_caller_(true) {
  connecting_.start(std::move(connecting));
}

mesh_handshake::mesh_handshake(const mesh_terms& terms, connection accepted, callback on_ready)
    : terms_(terms), on_ready_(on_ready), is_caller_(false), connection_(std::move(accepted)) {
  listen();
}

void mesh_handshake::advance() {
  if (connecting_.is_done()) {
    result<connection> made = connecting_.finish();
    if (!made) return end(made.error());
    connection_ = std::move(*made);
    say({mesh_greeting::word::hello, terms_.instance, terms_.address});
    listen();
  }
  if (listening_.is_done()) hear(listening_.finish());
  if (saying_.is_done()) {
    // Its failure is the connection's, and so shows in the next step.
    (void)saying_.finish();
    if (stage_ == stage::declining) return end(error(errc::rejected));
    if (stage_ == stage::welcoming) open_channel();
  }
  if (opening_.is_done()) end(opening_.finish());
}

void mesh_handshake::say(const mesh_greeting& greeting) {
  said_ = greeting.write();
  saying_.start(connection_.send(said_));
}

void mesh_handshake::listen() {
  stage_ = stage::listening;
  listening_.start(connection_.recv().timeout(terms_.options.connection.connect_timeout));
}

void mesh_handshake::stop_listening() {
  if (!listening_.is_started()) return;
  result<message> first = listening_.finish();
  if (first.error() == errc::cancelled) return answer(mesh_greeting::word::later);
  hear(std::move(first));
}

void mesh_handshake::hear(result<message> first) {
  if (!first) return end(explain_silence(first.error(), terms_.options.connection));
  auto greeting = mesh_greeting::read(first->bytes(), !is_caller_);
  if (greeting) {
    heard_ = std::move(*greeting);
    stage_ = stage::deciding;
  } else if (!is_caller_ && mesh_greeting::is_meant(first->bytes())) {
    answer(mesh_greeting::word::no_room);  // It carries our version, so the caller can name both.
  } else {
    end(greeting.error());
  }
}

void mesh_handshake::answer(mesh_greeting::word says) {
  stage_ = says == mesh_greeting::word::welcome ? stage::welcoming : stage::declining;
  say({says, terms_.instance});
}

void mesh_handshake::open_channel() {
  if (saying_.is_started()) (void)saying_.finish();
  stage_ = stage::opening;
  opening_.start(channel::open(std::move(connection_), terms_.options.channel));
}

void mesh_handshake::end(result<channel> outcome) {
  stage_ = stage::over;
  outcome_ = std::move(outcome);
}

}  // namespace cordma::detail
