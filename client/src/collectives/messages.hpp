// A team's sends and receives. The messages from one rank to another are broadcasts in a team of those two,
// so they use the collectives' algorithms, and their checks.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "client/src/collectives/call_thread.hpp"
#include "client/src/job/job.hpp"

namespace farheap::client {

class Team;
class Teams;

inline bool is_message(const farheap_collective& call) {
  return call.pattern == FARHEAP_SEND || call.pattern == FARHEAP_RECEIVE;
}

/// Any thread may use it, but only one at a time for the same rank and direction.
class Messages {
 public:
  Messages(Team& team, Teams& teams) : team_(team), teams_(teams) {}

  /// Runs the calls at the same time. If any fails, it throws the first error once all have ended.
  void run(std::span<const farheap_collective> calls);
  std::shared_ptr<const StartedCall> start(const farheap_collective& call);
  void launch(std::span<const farheap_collective> calls, void* stream);
  void connect_for_stream(std::span<const farheap_collective> calls) { connect_in_order(calls); }

  bool is_idle();
  void await_idle();
  /// Releases the teams of two ranks. No call may be under way.
  void release();

 private:
  /// A send or a receive, or the two together if they are for this rank itself.
  struct Message {
    int rank;
    bool receives;
    farheap_collective broadcast;
  };

  /// The messages to and from one rank. Each array has the sending side first.
  struct Peer {
    std::mutex connecting;
    std::array<Team*, 2> teams{};
    std::array<CallThread, 2> threads;
  };

  std::vector<Message> parse(std::span<const farheap_collective> calls) const;
  Peer& peer(int rank);
  std::vector<Peer*> peers();
  /// Returns the team for the message. The first time, it waits until the other rank does that too.
  Team& connect(const Message& message, bool on_gpu);
  CallThread& thread_for(const Message& message) {
    return peer(message.rank).threads.at(message.receives ? 1 : 0);
  }
  std::vector<Message> connect_in_order(std::span<const farheap_collective> calls);
  void run_here(const Message& message);
  std::shared_ptr<const StartedCall> start(const Message& message);
  void launch_together(std::span<const Message> messages, void* stream);

  Team& team_;
  Teams& teams_;
  std::mutex mutex_;
  std::map<int, Peer> peers_;  // by their rank in the team
};

}  // namespace farheap::client
