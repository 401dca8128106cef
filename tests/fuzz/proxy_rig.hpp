// A worker's parts, driven by hand: the job that an input plays with, and a bystander that it must not reach.
#pragma once

#include "daemon/proxy/proxy_job.hpp"
#include "tests/fuzz/input.hpp"

namespace farheap::fuzz {

class ProxyRig {
 public:
  static constexpr JobId kJob{1};
  static constexpr JobId kBystander{2};
  static constexpr Incarnation kHere{7};
  static constexpr Incarnation kThere{8};
  /// The ranks below it are this worker's. It is in the job, on the other node, if there are transports.
  static constexpr Rank kFarRank{2};
  static constexpr std::string_view kFarAddress = "there";  ///< followed by the rail
  static constexpr std::size_t kRings = 3;
  /// The most that one address holds, which is more than a piece.
  static constexpr std::uint64_t kLongest = 320 * kKiB - 64;

  /// `transports` is by rail. `pool` must be unused, since the rig takes its whole arena.
  ProxyRig(BufferPool& pool, const std::vector<Transport*>& transports, Input& input);

  /// These two are mostly valid.
  static impl::Command choose_command(Input& input, Rank target);
  static impl::Address choose_address(Input& input, std::uint64_t bytes, bool for_atomic);

  impl::Ring& ring(std::size_t number) const { return rings_.at(number)->ring(); }
  impl::Ticket pushed(std::size_t number) const { return tickets_.at(number); }
  /// Does nothing if the ring is full.
  void push(std::size_t number, const impl::Command& command);
  /// Of all rings.
  std::uint64_t completed() const;

  /// Returns whether anything happened. The job is dropped if it fails.
  bool round();
  void pass_time(Duration time) { now_ += time; }
  /// Null once it has failed.
  daemon::ProxyJob* job() const { return job_.get(); }

  /// Checks that nothing was written outside the job's memory, and that the bystander still works.
  void finish();

 private:
  void add_memory(Rank rank, const daemon::RegistrationPlan& registration_plan);
  void start_bystander();
  void guard(const std::function<void()>& action);

  BufferPool& pool_;
  std::vector<Buffer> arena_;
  daemon::LinkTable link_table_;
  Clock::time_point now_ = Clock::now();
  bool has_broken_link_ = false;  // by a link that broke

  std::vector<std::shared_ptr<daemon::SharedRing>> rings_;
  std::array<impl::Ticket, kRings> tickets_{};
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<const std::byte*> margins_;  // mapped, next to the job's memory, and not part of it
  std::unique_ptr<daemon::ProxyJob> job_;

  std::shared_ptr<daemon::SharedRing> bystander_ring_;
  std::shared_ptr<daemon::Chunk> bystander_heap_;
  std::unique_ptr<daemon::ProxyJob> bystander_;
};

}  // namespace farheap::fuzz
