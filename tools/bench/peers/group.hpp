// The processes of a trial. Each is joined to rank 0 by a socket that is no part of what is measured. A rank
// that waits here uses neither a core nor the GPU, as it would in a barrier of the library under test.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "trial.hpp"

namespace peers {

class Group {
 public:
  /// `farheap run` starts the peers' programs too, which take only their rank and the size from it.
  explicit Group(const Trial& trial) : rank_(number_in("FARHEAP_RANK")), size_(number_in("FARHEAP_RANKS")) {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    trial.socket_path().copy(address.sun_path, sizeof address.sun_path - 1);
    const auto* name = reinterpret_cast<const sockaddr*>(&address);
    const int own = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (leads()) {
      require(bind(own, name, sizeof address) == 0 && listen(own, size_) == 0,
              "listen at " + trial.socket_path());
      for (int rank = 1; rank < size_; ++rank)
        sockets_.push_back(accept4(own, nullptr, nullptr, SOCK_CLOEXEC));
      unlink(address.sun_path);
      close(own);
    } else {
      for (int tries = 0; connect(own, name, sizeof address) != 0; usleep(10'000))
        require(++tries < 6000, "reach rank 0 at " + trial.socket_path());
      sockets_.push_back(own);
    }
    meet();
  }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() {
    for (const int socket : sockets_) close(socket);
  }

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool leads() const { return rank_ == 0; }

  /// Rank 0 sends to every other rank, and any other rank sends to rank 0.
  template <class Value>
  void tell(const Value& value) const {
    for (const int socket : sockets_)
      require(send(socket, &value, sizeof value, MSG_NOSIGNAL) == sizeof value, "reach another rank");
  }
  /// Takes one message from each rank that `tell` reaches, and returns the last.
  template <class Value>
  Value receive() const {
    Value value{};
    for (const int socket : sockets_) value = receive_from<Value>(socket);
    return value;
  }
  /// Returns whether `receive` would return at once.
  bool has_message() const {
    return std::all_of(sockets_.begin(), sockets_.end(), [](int socket) {
      char first = 0;
      return recv(socket, &first, 1, MSG_PEEK | MSG_DONTWAIT) >= 0;
    });
  }

  /// Returns rank 0's value, once every rank has made this call.
  template <class Value>
  Value of_leader(const Value& own) const {
    if (leads()) receive<Value>();
    tell(own);
    return leads() ? own : receive<Value>();
  }
  void meet() const { of_leader(true); }
  /// Returns the largest value of any rank.
  double largest(double value) const {
    if (!leads()) {
      tell(value);
      return receive<double>();
    }
    for (const int socket : sockets_) value = std::max(value, receive_from<double>(socket));
    tell(value);
    return value;
  }

 private:
  template <class Value>
  static Value receive_from(int socket) {
    Value value{};
    require(recv(socket, &value, sizeof value, 0) == sizeof value, "hear from another rank");
    return value;
  }

  static int number_in(const char* variable) {
    const char* text = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): there is one thread
    require(text != nullptr, "start without `farheap run`");
    return std::stoi(text);
  }

  int rank_;
  int size_;
  std::vector<int> sockets_;
};

}  // namespace peers
