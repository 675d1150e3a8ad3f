// Copies one file over a channel. The sender's messages are "SIZE NAME", the bytes in pieces, and
// their CRC-32. The receiver answers "ok" once the file is in place, or says what went wrong.
#include <boost/crc.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>

#include <cordma/channel.hpp>

#include "examples/pending_file.hpp"
#include "examples/program.hpp"
#include "examples/progress_bar.hpp"

namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using std::chrono::milliseconds;

// From registered memory, a message this large is read in place by its receiver.
constexpr std::size_t piece_size = 1 << 20;
constexpr cordma::channel_options limits{.max_message_size = piece_size};

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

std::string text_of(const cordma::message& message) {
  return {reinterpret_cast<const char*>(message.bytes().data()), message.size()};
}

bool is_control(unsigned char letter) { return letter < ' ' || letter == 0x7f; }

// A peer must not steer the terminal.
std::string printable(const std::string& text) {
  std::string shown = text.substr(0, 1000);
  std::ranges::replace_if(shown, is_control, '?');
  return shown;
}

std::string text_of(const boost::crc_32_type& sum) {
  std::array<char, 9> digits{};
  std::snprintf(digits.data(), digits.size(), "%08x", static_cast<unsigned>(sum.checksum()));
  return digits.data();
}

struct header {
  std::uint64_t size = 0;
  std::string name;
};

// The peer chooses the name, so it must not lead out of the directory.
header parse_header(const std::string& text) {
  header file;
  const char* const end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, file.size);
  if (problem != std::errc{} || stop == end || *stop != ' ') {
    throw std::runtime_error("the first message is not \"SIZE NAME\"");
  }
  file.name.assign(stop + 1, end);
  if (file.name.empty() || file.name == "." || file.name == ".." || file.name.size() > NAME_MAX ||
      file.name.find('/') != std::string::npos || std::ranges::any_of(file.name, is_control)) {
    throw std::runtime_error("\"" + printable(file.name) + "\" is not a plain file name");
  }
  return file;
}

std::string explain(const cordma::failure& problem) {
  if (problem.cause() == cordma::errc::cancelled) return "interrupted";
  const bool is_late = problem.cause() == cordma::errc::timed_out;
  return problem.what() +
         std::string(is_late ? "; if the peer is just slow, raise --timeout-ms" : "");
}

cordma::task<> store(cordma::reactor& reactor, cordma::context& context, cordma::channel& peer,
                     const fs::path& directory, milliseconds timeout) {
  const cordma::buffer piece = context.allocate(piece_size).value();
  const auto [size, name] = parse_header(text_of((co_await peer.recv().timeout(timeout)).value()));
  if (fs::is_directory(directory / name)) throw std::runtime_error(name + " is a directory");
  example::pending_file file(reactor, directory / name);
  boost::crc_32_type sum;
  std::uint64_t done = 0;
  for (example::progress_bar bar(size); done < size; bar.show(done)) {
    const auto next = co_await peer.recv(piece).timeout(timeout);
    const auto bytes = piece.bytes().first(next.value().size);
    if (bytes.size() > size - done) throw std::runtime_error("more came than was announced");
    sum.process_bytes(bytes.data(), bytes.size());
    co_await file.append(bytes);
    done += bytes.size();
  }
  const std::string claimed = text_of((co_await peer.recv().timeout(timeout)).value());
  if (claimed != text_of(sum)) {
    throw std::runtime_error("the checksum is " + text_of(sum) + ", not " + printable(claimed));
  }
  co_await file.commit();
  std::cout << "received " << name << ": " << size << " bytes, CRC-32 " << claimed << ", "
            << peer.stats().bytes_read << " bytes read one-sidedly\n";
}

cordma::task<> receive(cordma::reactor& reactor, std::string address, fs::path directory,
                       milliseconds timeout) {
  if (!fs::is_directory(directory)) {
    throw std::runtime_error("--into: \"" + directory.string() + "\" is not a directory");
  }
  cordma::context context(reactor);
  auto listener = (co_await context.async_listen(address)).value();
  std::cout << "listening on " << listener.address() << '\n';
  auto accepted = (co_await listener.accept()).value();
  listener.close();
  auto peer = (co_await cordma::channel::open(std::move(accepted), limits)).value();

  std::string verdict = "ok";
  try {
    co_await store(reactor, context, peer, directory, timeout);
  } catch (const cordma::failure& problem) {
    verdict = explain(problem) + "; the file is incomplete, and was not kept";
  } catch (const std::exception& problem) {
    verdict = problem.what();
  }
  // The sender hears it even after a signal, if it is still there.
  (void)co_await peer.send(bytes_of(verdict)).shielded().timeout(5s);
  (void)co_await peer.close();
  if (verdict != "ok") throw std::runtime_error(verdict);
}

cordma::task<> send(cordma::reactor& reactor, std::string address, fs::path path,
                    milliseconds timeout) {
  const std::uint64_t size = fs::file_size(path);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "re"),
                                                             std::fclose);
  if (!file) throw std::system_error(errno, std::generic_category(), path.string());
  cordma::context context(reactor);
  const cordma::buffer memory = context.allocate(piece_size).value();
  auto dialed = (co_await context.connect(address)).value();
  auto peer = (co_await cordma::channel::open(std::move(dialed), limits)).value();

  const std::string name = path.filename();
  const std::string first = std::to_string(size) + " " + name;
  auto sent = co_await peer.send(bytes_of(first)).timeout(timeout);
  boost::crc_32_type sum;
  std::uint64_t done = 0;
  for (example::progress_bar bar(size); sent && done < size; bar.show(done)) {
    const cordma::slice piece = memory.subslice(0, std::min(piece_size, size - done));
    if ((co_await reactor.read_at(fileno(file.get()), piece.bytes(), done)).value() !=
        piece.size()) {
      throw std::runtime_error("cannot read all of " + path.string());
    }
    sum.process_bytes(piece.bytes().data(), piece.size());
    sent = co_await peer.send(piece).timeout(timeout);
    if (sent) done += piece.size();
  }
  const auto beyond = co_await reactor.read_at(fileno(file.get()), memory.bytes(), size);
  if (sent && beyond.value() != 0) throw std::runtime_error(path.string() + " grew as it was read");
  const std::string checksum = text_of(sum);
  if (sent) sent = co_await peer.send(bytes_of(checksum)).timeout(timeout);

  if (sent.error() == cordma::errc::timed_out) sent.value();
  // If a send failed, the receiver may have said why before it closed.
  (void)co_await peer.shutdown_send().timeout(timeout);
  const std::string verdict = text_of((co_await peer.recv().timeout(timeout)).value());
  if (verdict != "ok") throw std::runtime_error("the receiver says: " + printable(verdict));
  sent.value();
  std::cout << "sent " << name << ": " << size << " bytes, CRC-32 " << checksum << ", transport "
            << peer.transport() << '\n';
}

cordma::task<> with_consequence(cordma::task<> work, std::string consequence) {
  try {
    co_await std::move(work);
  } catch (const cordma::failure& problem) {
    throw std::runtime_error(explain(problem) + "; " + consequence);
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string address, file, directory;
  std::size_t timeout_ms = 60000;
  example::program program("Copies one file. Start the receiver first.");
  program.option("address", address, "Where the receiver listens, such as 192.0.2.1:7471");
  program.option("--send", file, "Send this file");
  program.option("--into", directory, "Receive a file into this directory, replacing its namesake");
  program.option("--timeout-ms", timeout_ms, "Give up on a peer that does nothing for this long");
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size then fails the write, as a full disk does.
  std::signal(SIGPIPE, SIG_IGN);  // The copy goes on when nobody reads its progress any more.
  return program.run_task(argc, argv, [&](cordma::reactor& reactor) {
    const bool sends = program.was_given("--send");
    if (sends == program.was_given("--into")) {
      throw std::runtime_error("give either --send FILE or --into DIRECTORY");
    }
    const milliseconds timeout = example::time_limit(timeout_ms);
    auto work = sends ? send(reactor, address, file, timeout)
                      : receive(reactor, address, directory, timeout);
    const char* const consequence =
        sends ? "the receiver has not confirmed the file" : "no file was received";
    return example::until_signal(reactor, with_consequence(std::move(work), consequence));
  });
}
