// The same echo on gRPC, in its quickest form for one core: unary calls on one completion queue,
// with raw buffers, so that nothing is serialised or copied.
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/rpc_service_method.h>

#include <memory>
#include <stdexcept>

#include "bench/rpc/echo_program.hpp"

namespace {

constexpr const char* method_name = "/bench.Echo/Echo";

// What protoc would generate for a raw method.
struct echo_service : grpc::Service {
  echo_service() {
    AddMethod(new grpc::internal::RpcServiceMethod(method_name,
                                                   grpc::internal::RpcMethod::NORMAL_RPC, nullptr));
    MarkMethodRaw(0);
  }
  using Service::RequestAsyncUnary;
};

struct served_call {
  grpc::ServerContext context;
  grpc::ByteBuffer bytes;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> responder{&context};
  bool is_answered = false;
};

void serve(const std::string& address) {
  echo_service service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  if (!server) throw std::runtime_error("cannot listen on " + address);
  const auto await_call = [&] {
    auto* const next = new served_call;
    service.RequestAsyncUnary(0, &next->context, &next->bytes, &next->responder, queue.get(),
                              queue.get(), next);
  };
  for (int each = 0; each < 512; ++each) await_call();
  std::cout << "listening on " << address.substr(0, address.rfind(':') + 1) << port << '\n';
  void* tag = nullptr;
  for (bool is_good = false; queue->Next(&tag, &is_good);) {
    auto* const call = static_cast<served_call*>(tag);
    if (is_good && !std::exchange(call->is_answered, true)) {
      call->responder.Finish(call->bytes, grpc::Status::OK, call);
    } else {
      delete call;
      await_call();
    }
  }
}

struct made_call {
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientAsyncResponseReader<grpc::ByteBuffer>> reader;
  grpc::ByteBuffer reply;
  grpc::Status status;
};

void call(const bench::echo_job& job) {
  grpc::GenericStub stub(grpc::CreateChannel(job.address, grpc::InsecureChannelCredentials()));
  grpc::CompletionQueue queue;
  const grpc::Slice bytes(std::string(job.size, 'x'));
  const grpc::ByteBuffer request(&bytes, 1);
  const std::string method = method_name;
  const auto start_call = [&] {
    auto* const next = new made_call;
    next->reader = stub.PrepareUnaryCall(&next->context, method, request, &queue);
    next->reader->StartCall();
    next->reader->Finish(&next->reply, &next->status, next);
  };
  job.measure([&](bench::pacer& pace) {
    std::uint64_t calls = 0;
    for (std::size_t each = 0; each < job.in_flight; ++each) start_call();
    for (std::size_t in_flight = job.in_flight; in_flight != 0; ++calls) {
      void* tag = nullptr;
      bool is_good = false;
      queue.Next(&tag, &is_good);
      const std::unique_ptr<made_call> done(static_cast<made_call*>(tag));
      if (!done->status.ok() || done->reply.Length() != job.size) {
        throw std::runtime_error("a call failed: " + done->status.error_message());
      }
      pace.goes_on() ? start_call() : void(--in_flight);
    }
    return calls;
  });
}

}  // namespace

int main(int argc, char** argv) {
  example::program program("Times an echo on gRPC " + grpc::Version() + ".");
  return bench::run_echo_program(program, argc, argv, serve, call);
}
