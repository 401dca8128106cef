// Clients that break the rules, by socket and by ring. They may harm their own job and nothing else.
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <filesystem>

#include "common/mapping.hpp"
#include "farheap/impl/rma/ring_writer.hpp"
#include "proto/daemon_connection.hpp"
#include "tests/harness/bytes.hpp"
#include "tests/harness/cluster.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

using impl::Command;
using impl::Operator;
using impl::PayloadMode;
using impl::Region;

/// Sends `bytes` as a connection's first message, and returns why it is refused.
std::string refusal_of(const Cluster& cluster, const std::string& bytes) {
  const Descriptor socket = create_packet_socket();
  EXPECT_EQ(connect_packet_socket(socket, cluster.socket(0)), 0);
  send_packet(socket, bytes);
  Packet answer;
  EXPECT_TRUE(eventually([&] { return receive_packet(socket, answer) != Delivery::would_block; }));
  wire::Reply reply;
  EXPECT_TRUE(reply.ParseFromString(answer.bytes));
  return reply.refused().text();
}

/// The one rank of a job, with a host heap of 2 MiB, that writes its ring by hand.
class RawRank {
 public:
  explicit RawRank(const Cluster& cluster) : connection_(socket_, cluster.socket(0)) {
    wire::Request request;
    request.mutable_join()->set_name("raw");
    request.mutable_join()->set_size(1);
    request.mutable_join()->set_timeout_ns(UINT64_MAX);
    connection_.send(request);
    connection_.receive();
    ring_file_ = connection_.receive().attachment;
    ring_ = Mapping::shared(ring_file_, sizeof(impl::Ring));
    doorbell_ = connection_.receive().attachment;
    request.mutable_allocate()->set_alignment(1);
    connection_.send(request);
    while (!connection_.receive().reply.has_allocated()) continue;
  }

  impl::Ring& ring() const { return *reinterpret_cast<impl::Ring*>(ring_.data()); }
  const Descriptor& ring_file() const { return ring_file_; }

  std::string offer(const Descriptor& file) {
    wire::Request request;
    request.set_offer(2 * kMiB);
    connection_.send(request, file.get());
    return connection_.receive().reply.refused().text();
  }

  /// Asks to have `file` adopted, if there is one, as 2 MiB.
  std::string refusal_to_adopt(const Descriptor& file) {
    wire::Request request;
    request.mutable_allocate()->set_alignment(1);
    request.mutable_allocate()->set_bytes(2 * kMiB);
    request.mutable_allocate()->set_adopts(true);
    connection_.send(request, file.get());
    return connection_.receive().reply.refused().text();
  }

  std::string failure() {
    const std::uint64_t one = 1;
    EXPECT_EQ(write(doorbell_.get(), &one, sizeof one), sizeof one);
    return connection_.receive().reply.job_failed();
  }

  std::string failure_of(const Command& command) {
    impl::store_slot(ring().slots, impl::pack(command, impl::Ring::mark(0)), true);
    return failure();
  }

 private:
  Descriptor socket_ = create_packet_socket();
  DaemonConnection connection_;
  Descriptor ring_file_;
  Mapping ring_;
  Descriptor doorbell_;
};

void expect_service(const Cluster& cluster) {
  cluster.run(2, [](Job& job) { job.barrier(); });
}

TEST(Attach, MemoryThatCouldFaultTheDaemonIsNotAdopted) {
  const Cluster cluster(1);
  RawRank rank(cluster);
  expect_words(rank.refusal_to_adopt({}), {"must come with a descriptor"});
  expect_words(rank.refusal_to_adopt(create_sealed_memory("short", kMiB)), {"past the end of its file"});
  expect_words(rank.refusal_to_adopt(Descriptor(eventfd(0, 0))), {"could shrink"});
  EXPECT_EQ(rank.offer(create_sealed_memory("forgotten", 2 * kMiB)), "");
  expect_words(rank.offer(Descriptor(open("/", O_RDONLY | O_CLOEXEC))), {"is no memory"});
  expect_words(rank.refusal_to_adopt({}), {"must come with a descriptor"});
  expect_service(cluster);
}

TEST(Attach, WhatIsNotAHelloOfThisVersionIsRefusedWithAReason) {
  const Cluster cluster(1);
  wire::Request request;
  request.mutable_status();
  expect_words(refusal_of(cluster, request.SerializeAsString()), {"must be a Hello"});
  request.mutable_hello()->set_attach_version(9);
  request.mutable_hello()->set_layout_version(8);
  expect_words(refusal_of(cluster, request.SerializeAsString()),
               {"protocol 9 with ring layout 8", "protocol 4 with ring layout 2"});
  expect_words(refusal_of(cluster, "\xff\xff\xff"), {"not a farheap request"});
  expect_words(refusal_of(cluster, std::string(70000, 'x')), {"limit of 65536 bytes"});
  expect_service(cluster);
}

TEST(Attach, RequestsOutOfTurnAreRefused) {
  const Cluster cluster(1);
  const Descriptor socket = create_packet_socket();
  DaemonConnection connection(socket, cluster.socket(0));
  const auto refusal = [&](const wire::Request& request) {
    connection.send(request);
    return connection.receive().reply.refused().text();
  };
  wire::Request request;
  request.mutable_hello();
  expect_words(refusal(request), {"does not know this request"});
  request.mutable_allocate();
  expect_words(refusal(request), {"not in a running job"});
  request.mutable_join()->set_name(std::string(300, 'x'));
  expect_words(refusal(request), {"1 to 255 bytes"});
  request.mutable_join()->set_name("x");
  request.mutable_join()->set_size(1U << 31U);
  expect_words(refusal(request), {"no rank 0 of 2147483648"});
  request.mutable_join()->set_size(2);
  request.mutable_join()->set_timeout_ns(UINT64_MAX);
  connection.send(request);
  wire::Request unanswered;
  unanswered.set_abandon("");
  connection.send(unanswered, Descriptor(open("/", O_RDONLY | O_CLOEXEC)).get());
  expect_words(refusal(request), {"before the last one was answered"});
}

TEST(Attach, AClientThatNeverReadsStallsOnlyItself) {
  const Cluster cluster(1);
  const Descriptor socket = create_packet_socket();
  const DaemonConnection connection(socket, cluster.socket(0));
  wire::Request request;
  request.mutable_status();
  int sent = 0;
  for (pollfd room{.fd = socket.get(), .events = POLLOUT}; poll(&room, 1, 200) > 0 && sent < 100000; ++sent) {
    send_packet(socket, request.SerializeAsString());
  }
  EXPECT_LT(sent, 100000) << "the daemon went on reading, and piling up replies";
  expect_service(cluster);
}

TEST(Attach, ABadCommandFailsItsOwnJobOnly) {
  const Cluster cluster(1);
  RawRank bystander(cluster);
  const impl::Address start{Region::host_heap, 0};
  const std::vector<std::pair<Command, std::string>> cases{
      {{.opcode = impl::Opcode{9}}, "opcode is unknown"},
      {{.opcode = impl::Opcode::put, .rank = impl::Rank{1}}, "rank is not in the job"},
      {{.opcode = impl::Opcode::put, .remote = start, .bytes = 9}, "does not fit in a command"},
      {{.opcode = impl::Opcode::get, .payload_mode = PayloadMode::staged, .remote = start, .bytes = 4097},
       "does not fit in a staging slot"},
      {{.opcode = impl::Opcode::put, .remote = {Region::host_heap, 2 * kMiB - 7}, .bytes = 8},
       "not within the host heap"},
      {{.opcode = impl::Opcode::put, .remote = {Region::host_heap, UINT64_MAX}, .bytes = 8}, "wraps around"},
      {{.opcode = impl::Opcode::put, .remote = {Region::gpu_heap, 0}, .bytes = 8}, "not within the GPU heap"},
      {{.opcode = impl::Opcode::put, .remote = {Region{0x10001}, 0}, .bytes = 8}, "no region 65537"},
      {{.opcode = impl::Opcode::put,
        .payload_mode = PayloadMode::region,
        .remote = start,
        .bytes = kGiB,
        .local_region = start.region},
       "not within"},
      {{.opcode = impl::Opcode::get,
        .payload_mode = PayloadMode::region,
        .remote = start,
        .bytes = 8,
        .local_region = start.region,
        .local = kGiB},
       "not within"},
      {{.opcode = impl::Opcode::put, .update = {Operator::add, 8, {Region::host_heap, 4}, 1}}, "misaligned"},
      {{.opcode = impl::Opcode::put, .update = {Operator::add, 0, start, 1}}, "bad width"},
      {{.opcode = impl::Opcode::fetch, .update = {Operator{77}, 8, start, 1}}, "operator is unknown"},
  };
  for (const auto& [command, word] : cases) expect_words(RawRank(cluster).failure_of(command), {word});

  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    RawRank rank(cluster);
    Bytes garbage = noise(offsetof(impl::Ring, staging), seed);
    for (std::size_t i = 7; i < garbage.size(); i += 8) garbage[i] |= 0x80U;
    if (seed % 2 == 0) std::fill_n(&garbage[offsetof(impl::Ring, status)], 8, 0);
    write_plainly(reinterpret_cast<Byte*>(&rank.ring()), garbage);
    EXPECT_NE(rank.failure(), "");
  }
  EXPECT_NE(ftruncate(bystander.ring_file().get(), 0), 0) << "shrinking it would fault the daemon";
  EXPECT_EQ(cli::fetch_status(cluster.socket(0)).jobs.size(), 1);
  expect_service(cluster);
}

TEST(Attach, KilledRanksLeaveNoDescriptorBehind) {
  Cluster cluster(1);
  const auto open_descriptors = [&] {
    return std::distance(std::filesystem::directory_iterator(cat("/proc/", cluster.daemon(0).id(), "/fd")),
                         {});
  };
  const auto before = open_descriptors();
  for (int round = 0; round < 5; ++round) {
    auto ranks = cluster.start(2, [](const Options& options) {
      Job job = join(options);
      job.allocate<Byte>(8 * kMiB, Memory::host);
      _exit(0);
    });
    for (cli::Process& rank : ranks) rank.wait(kTestTimeout);
  }
  EXPECT_TRUE(eventually([&] { return open_descriptors() <= before; }));
}

}  // namespace
}  // namespace farheap::testing
