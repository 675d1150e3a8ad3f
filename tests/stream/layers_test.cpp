// What others build on a stream. OpenSSL and Beast are slow to compile, so they stay in this file.
#include <boost/asio/ssl.hpp>
#include <boost/beast/core/stream_traits.hpp>
#include <boost/beast/websocket/teardown.hpp>

#include <memory>

#include "tests/stream/stream_bed.hpp"

using namespace test;

namespace {

namespace ssl = asio::ssl;

// Contexts for a server with a fresh certificate, and for a client that trusts only that.
struct tls_contexts {
  tls_contexts() {
    const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_EC_gen("P-256"),
                                                                  EVP_PKEY_free);
    const std::unique_ptr<X509, decltype(&X509_free)> owned(X509_new(), X509_free);
    X509* const certificate = owned.get();
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_NAME* const name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>("cordma.test"), -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_set_pubkey(certificate, key.get());
    REQUIRE(X509_sign(certificate, key.get(), EVP_sha256()) != 0);
    REQUIRE(SSL_CTX_use_certificate(serving.native_handle(), certificate) == 1);
    REQUIRE(SSL_CTX_use_PrivateKey(serving.native_handle(), key.get()) == 1);
    REQUIRE(X509_STORE_add_cert(SSL_CTX_get_cert_store(dialing.native_handle()), certificate) == 1);
    dialing.set_verify_mode(ssl::verify_peer);
  }

  ssl::context serving{ssl::context::tls_server}, dialing{ssl::context::tls_client};
};

struct tls_bed : stream_bed, tls_contexts {
  tls_bed() {
    std::array<report, 2> greeted;
    tls_client.async_handshake(ssl::stream_base::client, greeted[0].take());
    tls_server.async_handshake(ssl::stream_base::server, greeted[1].take());
    for (const report& each : greeted) REQUIRE(wait(each).code == error_code());
  }

  ssl::stream<asio_stream> tls_client{std::move(client), dialing};
  ssl::stream<asio_stream> tls_server{std::move(server), serving};
};

}  // namespace

TEST_CASE_FIXTURE(tls_bed, "ssl::stream shakes hands, moves data both ways and shuts down") {
  constexpr std::size_t size = 300'001;
  const std::string up = text_pattern(size, 1), down = text_pattern(size, 2);
  std::string got_up(size, '\0'), got_down(size, '\0');
  std::array<report, 4> moved;
  asio::async_write(tls_client, asio::buffer(up), moved[0].take());
  asio::async_write(tls_server, asio::buffer(down), moved[1].take());
  asio::async_read(tls_server, asio::buffer(got_up), moved[2].take());
  asio::async_read(tls_client, asio::buffer(got_down), moved[3].take());
  for (const report& each : moved) CHECK(wait(each).code == error_code());
  CHECK((got_up == up && got_down == down));

  report client_shut, last_read, server_shut;
  tls_client.async_shutdown(client_shut.take());
  asio::async_read(tls_server, asio::buffer(got_up), last_read.take());
  CHECK(wait(last_read).code == asio::error::eof);
  tls_server.async_shutdown(server_shut.take());
  CHECK(wait(server_shut).code == error_code());
  CHECK(wait(client_shut).code == error_code());
}

TEST_CASE_FIXTURE(tls_bed, "ssl::stream sees a close without its shutdown as truncation") {
  boost::beast::close_socket(boost::beast::get_lowest_layer(tls_client));
  std::string text(1, '\0');
  report got;
  asio::async_read(tls_server, asio::buffer(text), got.take());
  CHECK(wait(got).code == ssl::error::stream_truncated);
}

TEST_CASE_FIXTURE(stream_bed, "Beast's websocket teardown finds its hook, which closes in order") {
  using boost::beast::websocket::async_teardown;
  REQUIRE(!write(server, "goodbye"));
  report torn_down;
  async_teardown(boost::beast::role_type::server, server, torn_down.take());
  CHECK(read(client, 100) == "goodbye");
  CHECK(read_code == asio::error::eof);
  CHECK(wait(torn_down).code == error_code());
}
