// Remembers the jobs that ended lately, and gathers what a job's nodes know of its ranks.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "daemon/attach/clients.hpp"
#include "daemon/cluster/rpc/message_sender.hpp"
#include "daemon/context/visibility.hpp"

namespace farheap::daemon {

/// This node's part in a job, at one moment.
struct JobRecord {
  JobId id;
  std::uint64_t token;
  std::uint64_t tag;
  Clock::time_point since;  ///< when it started, or if it has ended when it did
  wire::JobReport report;
  std::vector<wire::Node> nodes;  ///< none if this daemon has never learnt them
  std::vector<wire::RankReport> ranks;
  std::vector<Rank> departed;
  std::set<Rank> regrouped;
};

class JobHistory {
 public:
  JobHistory(MessageSender& message_sender, Clients& clients, Duration heartbeat_limit)
      : message_sender_(message_sender), clients_(clients), timeout_(2 * heartbeat_limit) {}

  void remember(JobRecord ended);
  /// The last of this name that the user may see, or null.
  const JobRecord* find(uid_t uid, const std::string& name) const;
  const JobRecord* find(JobId id) const;
  const JobRecord* find(uid_t uid, std::uint64_t token) const;
  /// Ignores a job that it does not know, and more ranks than a node can have.
  void note_regrouping(uid_t uid, std::uint64_t token, Rank rank);
  /// The latest first.
  std::vector<std::string> names(uid_t uid) const;

  enum class Question { reports, progress };
  /// Asks the job's nodes, and passes what they say on to the client. For a job with no name it is a roll
  /// call.
  void inquire(ClientId client, const JobRecord& job, Question question);
  /// `job` is null if this node has forgotten it.
  void give_account(const std::string& asker, std::uint64_t inquiry, const JobRecord* job);
  void take_account(const std::string& sender, const wire::QueryReply& account);
  void on_peer_event(const PeerEvent& event);
  void tick();

 private:
  struct Inquiry {
    ClientId client;
    wire::JobReport report;
    std::map<std::string, std::string> unheard;  // the nodes' names, by address
    Clock::time_point deadline;
  };

  /// `gap` says why the node's ranks are missing, if they are.
  static void strike_off(Inquiry& inquiry, const std::string& address, const std::string& gap);
  void conclude();

  MessageSender& message_sender_;
  Clients& clients_;
  Duration timeout_;
  std::deque<JobRecord> ended_;  // the latest first
  std::map<std::uint64_t, Inquiry> inquiries_;
  std::uint64_t last_inquiry_ = 0;
};

}  // namespace farheap::daemon
