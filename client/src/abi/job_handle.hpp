// What stands behind the C handle `farheap_job`: the parts of a job with its teams, and the order in which
// they start and end.
#pragma once

#include "client/src/collectives/teams.hpp"
#include "client/src/elastic/replacement_listener.hpp"
#include "client/src/job/job.hpp"

struct farheap_job : farheap::client::Job {  // NOLINT(readability-identifier-naming): named by the C header
  /// Joins the job and makes its world team.
  explicit farheap_job(farheap::client::Identity identity);
  farheap_job(const farheap_job&) = delete;
  farheap_job& operator=(const farheap_job&) = delete;
  /// Fails the job unless the rank has left.
  ~farheap_job();

  /// Completes the rank's GPU work and operations, and leaves the job. A second call does nothing.
  void leave();

  farheap::client::Teams teams{*this};
  farheap::client::ReplacementListener replacements{state.identity()};
};
