// The C ABI for the calls that make a job: from the launcher's ranks, or from those of another job.
#include <algorithm>

#include "client/src/abi/admission.hpp"
#include "client/src/abi/c_api.hpp"
#include "client/src/base/options.hpp"
#include "client/src/bootstrap/daemon_locator.hpp"
#include "common/join_log.hpp"
#include "farheap/collectives.hpp"

using namespace farheap::client;

namespace {

/// Hands a job to the program.
farheap_job* hand_over(std::unique_ptr<farheap_job> job) {
  if (job)
    farheap::JoinLog::append(job->state.identity().join_log, job->state.context().job_tag, job->state.size());
  return job.release();
}

}  // namespace

farheap_status farheap_join(const farheap_options* options, farheap_job** job) {
  return guarded([&] {
    given(job, "job") = nullptr;
    const DaemonLocator locator(identify(options));
    const Identity& identity = locator.identity();
    try {
      *job = hand_over(identity.is_replacement ? join_as_replacement(identity)
                                               : std::make_unique<farheap_job>(identity));
    } catch (const farheap::Failure& failure) {
      throw locator.with_advice(failure);
    }
  });
}

farheap_status farheap_form_job(farheap_job* job, const int* ranks, int size, const farheap_options* options,
                                farheap_job** formed) {
  return guarded([&] {
    given(formed, "formed") = nullptr;
    const std::span members(&given(ranks, "ranks"), static_cast<std::size_t>(std::max(size, 0)));
    const farheap_options wanted = widen<kFirstOptionsBytes>(options, "farheap_options");
    Identity identity = given(job, "job").state.identity();
    identity.is_replacement = false;
    if (wanted.join_timeout_ns != 0) identity.join_timeout_ns = wanted.join_timeout_ns;
    if (wanted.timeout_ns != 0) identity.timeout_ns = wanted.timeout_ns;
    if (wanted.max_heap != 0) identity.max_heap = wanted.max_heap;
    identity.hooks.replace(wanted.hooks);
    job->subjobs.form(members, std::move(identity),
                      [&](const Identity& place) { *formed = new farheap_job(place); });
  });
}

farheap_status farheap_survivors(farheap_job* job, int* ranks, int* count) {
  return guarded([&] {
    given(count, "count") = 0;
    const std::vector<int> alive = given(job, "job").survivors.list();
    std::ranges::copy(alive, &given(ranks, "ranks"));
    *count = static_cast<int>(alive.size());
  });
}

farheap_status farheap_regroup(farheap_job* job, const farheap_hooks* hooks, int* former,
                               farheap_job** next) {
  return guarded([&] {
    given(next, "next") = nullptr;
    std::unique_ptr<farheap_job> joined;
    const std::vector<int> ranks = given(job, "job").survivors.regroup([&](Identity identity) {
      if (hooks != nullptr) identity.hooks.replace(*hooks);
      identity.is_replacement = false;
      joined = std::make_unique<farheap_job>(std::move(identity));
      return joined->state.context().job_tag;
    });
    job->replacements.close();
    *next = hand_over(std::move(joined));
    if (former != nullptr) std::ranges::copy(ranks, former);
  });
}

farheap_status farheap_admit(farheap_job* job, const farheap_hooks* hooks, farheap_job** next) {
  return guarded([&] {
    if (next == nullptr) given(job, "job").teams.world().refuse();
    given(next, "next") = nullptr;
    Hooks next_hooks = given(job, "job").state.identity().hooks;
    if (hooks != nullptr) next_hooks.replace(*hooks);
    *next = hand_over(admit_replacements(*job, next_hooks));
  });
}

int farheap_is_replacement(const farheap_job* job) {
  return job != nullptr && job->state.identity().is_replacement ? 1 : 0;
}

farheap_status farheap_agree_on_step(farheap_team* team, uint64_t step, uint64_t* agreed, int* holder) {
  return guarded([&] {
    Team& ranks = given(team, "team");
    std::uint64_t least = FARHEAP_NO_STEP;
    ranks.run(farheap::all_reduce(&least, &step, 1, farheap::Reduce::min));
    int first = step == least ? ranks.table().index : ranks.size();
    ranks.run(farheap::all_reduce(&first, &first, 1, farheap::Reduce::min));
    given(agreed, "agreed") = least;
    given(holder, "holder") = first;
  });
}
