// Gathers the ranks of jobs until all are there. It then hands the roster to the job's home and forgets the
// job, so a running job does not need it.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "common/failure.hpp"
#include "common/units.hpp"
#include "daemon/cluster/rpc/courier.hpp"

namespace farheap::daemon {

inline bool same_client(const wire::Enrolment& one, const wire::Enrolment& other) {
  return one.client() == other.client() && one.node().incarnation() == other.node().incarnation();
}

class Gathering {
 public:
  explicit Gathering(Courier& courier) : courier_(courier) {}

  void enrol(const wire::Enrolment& enrolment);
  void withdraw(const wire::Enrolment& enrolment);
  void reject(const wire::Enrolment& enrolment, const Failure& failure);
  /// Gives up on the jobs that have a rank there.
  void lose(const wire::Node& node, std::string_view cause);
  /// Gives up on jobs whose ranks have waited as long as they asked to.
  void tick();

  /// Whether any job of this user and name is forming.
  bool gathers(std::uint32_t uid, const std::string& name) const;
  /// Forgets those jobs, and tells nobody.
  std::vector<wire::Enrolment> surrender(std::uint32_t uid, const std::string& name);
  /// Those on which ranks wait.
  std::vector<wire::Node> nodes() const;

 private:
  using JobKey =
      std::tuple<std::uint32_t, std::string, std::uint32_t, std::string>;  // uid, name, number, secret
  struct Forming {
    std::map<std::uint32_t, wire::Enrolment> ranks;
    std::map<std::string, std::size_t> ranks_on;  // by node
    Clock::time_point since = Clock::now();
    Clock::time_point deadline = Clock::time_point::max();
  };
  using Jobs = std::map<JobKey, Forming>;

  static JobKey key_of(const wire::Enrolment& enrolment);
  Failure describe_timeout(const Forming& job) const;
  void add_rank(const wire::Enrolment& enrolment);
  void form(Jobs::iterator job);
  Jobs::iterator dissolve(Jobs::iterator job, const Failure& failure);

  Courier& courier_;
  Jobs forming_;
};

}  // namespace farheap::daemon
