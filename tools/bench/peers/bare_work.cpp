// The bare transport: two processes that drive the daemon's library over loopback TCP, with no ring, frame or
// proxy in between. WORK is `libfabric` or `ucx`. Long puts are its RMA writes, from and into their places.
#include <sched.h>

#include <array>
#include <cstring>

#include "common/mapping.hpp"
#include "pair.hpp"
#include "transports/factory/open_transport.hpp"

namespace peers {
namespace {

using namespace farheap;

/// An address or a key, in a form that a `Pair` can send.
struct Text {
  Text() = default;
  explicit Text(std::string_view text) : size(text.copy(bytes.data(), bytes.size())) {}
  std::string get() const { return {bytes.data(), size}; }

  std::array<char, 4096> bytes{};
  std::size_t size = 0;
};

class Wire {
 public:
  Wire(const Pair& pair, Library library)
      : pair_(pair),
        transport_(open_transport(
            {.library = library, .medium = Medium::tcp, .nic = "lo", .host = "127.0.0.1", .rma = true},
            pool_)),
        connection_(transport_->connect(pair.swap(Text(transport_->address())).get())) {}

  double time_round_trips(std::uint64_t count) {
    return seconds_of([&] {
      for (std::uint64_t number = 0; number < count; ++number) {
        if (pair_.leads()) send(number);
        require(receive() == number, "find the right number in a message");
        if (!pair_.leads()) send(number);
      }
      meet();
    });
  }

  /// The seconds that rank 0 takes to write all of `memory`, which then must be the same on both ranks.
  double time_writes(const Trial& trial, const Mapping& memory) {
    const std::shared_ptr<MemoryRegistration> registration =
        transport_->register_memory({{memory.data(), memory.size()}});
    const std::string key = pair_.swap(Text(registration->key())).get();
    const std::uint64_t remote = pair_.swap(registration->address_of(memory.data()));
    std::vector<std::shared_ptr<Rma>> writes;
    for (std::size_t at = 0; at < memory.size(); at += kMiB) {
      writes.push_back(std::make_shared<Rma>(Rma{.local = {memory.data() + at, kMiB},
                                                 .registration = registration.get(),
                                                 .owner = registration,
                                                 .remote = remote + at,
                                                 .key = key}));
    }
    const double seconds =
        pair_.leads() ? trial.median([&] { return seconds_of([&] { write(writes); }); }) : 0;
    meet();
    return seconds;
  }

 private:
  /// It yields as a worker of the daemon does.
  void progress() {
    if (!transport_->progress(arrivals_)) sched_yield();
    require(connection_->failure().empty(), "keep the connection");
  }

  /// Serves the other rank until it is here too.
  void meet() {
    pair_.tell(true);
    for (int round = 0; round % 64 != 0 || !pair_.has_message(); ++round) progress();
    pair_.receive<bool>();
  }

  void send(std::uint64_t number) {
    Buffer message = pool_.take(sizeof number);
    std::memcpy(message.data(), &number, sizeof number);
    while (!connection_->try_send(message)) progress();
  }

  std::uint64_t receive() {
    while (arrivals_.empty()) progress();
    std::uint64_t number = 0;
    std::memcpy(&number, arrivals_.back().data(), sizeof number);
    arrivals_.pop_back();
    return number;
  }

  void write(const std::vector<std::shared_ptr<Rma>>& writes) {
    for (const auto& write : writes) {
      write->state = Rma::State::waiting;
      for (connection_->try_start(write); write->state == Rma::State::waiting; connection_->try_start(write))
        progress();
    }
    for (const auto& write : writes) {
      while (write->state != Rma::State::done) progress();
    }
  }

  const Pair& pair_;
  BufferPool pool_{64 * 1024UL, 1};
  std::vector<Buffer> arrivals_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<TransportConnection> connection_;
};

void run(const Trial& trial) {
  constexpr std::uint64_t kRoundTrips = 500;
  const Pair pair(trial);
  Wire wire(pair, trial.wants("ucx") ? Library::ucx : Library::libfabric);
  const double round_trips = pair.median([&] { return wire.time_round_trips(kRoundTrips); });

  const Mapping memory = Mapping::anonymous(16 * kMiB);
  const std::span words(reinterpret_cast<std::uint64_t*>(memory.data()),
                        memory.size() / sizeof(std::uint64_t));
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = pair.leads() ? i * kStride : 0;
  const double writes = wire.time_writes(trial, memory);
  for (std::size_t i = 0; i < words.size(); ++i)
    require(words[i] == i * kStride, "find the right data after the writes");
  pair.meet();
  if (!pair.leads()) return;
  report_time("round trip", round_trips / kRoundTrips);
  report_bandwidth("1 MiB puts", memory.size(), writes);
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) { peers::run_trial(argc, argv, peers::run); }
