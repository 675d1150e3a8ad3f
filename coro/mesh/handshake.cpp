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
    : terms_(terms), on_ready_(on_ready), is_initiator_(true) {
  connecting_.start(std::move(connecting));
}

mesh_handshake::mesh_handshake(const mesh_terms& terms, connection accepted, callback on_ready)
    : terms_(terms), on_ready_(on_ready), is_initiator_(false), connection_(std::move(accepted)) {
  receive_hello();
}

void mesh_handshake::advance() {
  if (connecting_.is_done()) {
    result<connection> made = connecting_.finish();
    if (!made) return end(made.error());
    connection_ = std::move(*made);
    send_hello({mesh_hello::type::hello, terms_.instance, terms_.address});
    receive_hello();
  }
  if (receiving_.is_done()) on_hello(receiving_.finish());
  if (sending_.is_done()) {
    // A failed send fails the connection, so the next step reports it.
    (void)sending_.finish();
    if (stage_ == stage::declining) return end(error(errc::rejected));
    if (stage_ == stage::accepting) open_channel();
  }
  if (opening_.is_done()) end(opening_.finish());
}

void mesh_handshake::send_hello(const mesh_hello& hello) {
  sent_ = hello.write();
  sending_.start(connection_.send(sent_));
}

void mesh_handshake::receive_hello() {
  stage_ = stage::receiving;
  receiving_.start(connection_.recv().timeout(terms_.options.connection.connect_timeout));
}

void mesh_handshake::stop_receiving() {
  if (!receiving_.is_started()) return;
  result<message> first = receiving_.finish();
  if (first.error() == errc::cancelled) return answer(mesh_hello::type::later);
  on_hello(std::move(first));
}

void mesh_handshake::on_hello(result<message> first) {
  if (!first) return end(explain_silence(first.error(), terms_.options.connection));
  auto hello = mesh_hello::read(first->bytes(), !is_initiator_);
  if (hello) {
    peer_hello_ = std::move(*hello);
    stage_ = stage::deciding;
  } else if (!is_initiator_ && mesh_hello::has_magic(first->bytes())) {
    answer(mesh_hello::type::no_room);  // It carries our version, for the client's error.
  } else {
    end(hello.error());
  }
}

void mesh_handshake::answer(mesh_hello::type kind) {
  stage_ = kind == mesh_hello::type::accept ? stage::accepting : stage::declining;
  send_hello({kind, terms_.instance});
}

void mesh_handshake::open_channel() {
  if (sending_.is_started()) (void)sending_.finish();
  stage_ = stage::opening;
  opening_.start(channel::open(std::move(connection_), terms_.options.channel));
}

void mesh_handshake::end(result<channel> outcome) {
  stage_ = stage::over;
  outcome_ = std::move(outcome);
}

}  // namespace cordma::detail
