// The two processes of a trial, joined by a socket that is no part of what is measured. One that waits here
// uses neither a core nor the GPU, as it would in a barrier of the library under test.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "trial.hpp"

namespace peers {

class Pair {
 public:
  /// `farheap run` starts the peers' programs too, which take nothing from it but their rank.
  explicit Pair(const Trial& trial) : trial_(trial) {
    const char* rank = std::getenv("FARHEAP_RANK");  // NOLINT(concurrency-mt-unsafe): there is one thread
    require(rank != nullptr, "start without `farheap run -n 2`");
    rank_ = rank[0] == '0' ? 0 : 1;
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    trial.socket_path().copy(address.sun_path, sizeof address.sun_path - 1);
    const auto* name = reinterpret_cast<const sockaddr*>(&address);
    const int own = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (rank_ == 0) {
      require(bind(own, name, sizeof address) == 0 && listen(own, 1) == 0,
              "listen at " + trial.socket_path());
      socket_ = accept4(own, nullptr, nullptr, SOCK_CLOEXEC);
      unlink(address.sun_path);
      close(own);
    } else {
      for (int tries = 0; connect(own, name, sizeof address) != 0; usleep(10'000))
        require(++tries < 6000, "reach rank 0 at " + trial.socket_path());
      socket_ = own;
    }
    meet();
  }
  Pair(const Pair&) = delete;
  Pair& operator=(const Pair&) = delete;
  ~Pair() { close(socket_); }

  int rank() const { return rank_; }
  int other() const { return 1 - rank_; }
  bool leads() const { return rank_ == 0; }

  template <class Value>
  void tell(const Value& value) const {
    require(send(socket_, &value, sizeof value, MSG_NOSIGNAL) == sizeof value, "reach the other rank");
  }
  template <class Value>
  Value receive() const {
    Value value{};
    require(recv(socket_, &value, sizeof value, 0) == sizeof value, "hear from the other rank");
    return value;
  }
  bool has_message() const {
    char first = 0;
    return recv(socket_, &first, 1, MSG_PEEK | MSG_DONTWAIT) >= 0;
  }

  /// Returns the other rank's value.
  template <class Value>
  Value swap(const Value& own) const {
    tell(own);
    return receive<Value>();
  }
  template <class Value>
  Value of_leader(const Value& own) const {
    const Value theirs = swap(own);
    return leads() ? own : theirs;
  }
  void meet() const { swap(true); }

  /// For work of both ranks, which start each sample together. It lasts as long as the slower takes.
  template <class Sample>
  double median(Sample sample) const {
    return trial_.median(
        [&] {
          const double own = sample();
          return std::max(own, swap(own));
        },
        [&](bool wish) { return of_leader(wish); });
  }

 private:
  const Trial& trial_;
  int rank_ = 0;
  int socket_ = -1;
};

}  // namespace peers
