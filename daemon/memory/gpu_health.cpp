#include "daemon/memory/gpu_health.hpp"

#include <algorithm>

#include "daemon/base/log.hpp"

namespace farheap::daemon {
namespace {

/// Whether the text has the form of a UUID of a GPU or a MIG instance.
bool is_gpu_uuid(std::string text) {
  const auto is_digit = [](char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); };
  std::ranges::replace_if(text, is_digit, '0');
  constexpr std::string_view kRest = "-00000000-0000-0000-0000-000000000000";
  return text == cat("GPU", kRest) || text == cat("MIG", kRest);
}

}  // namespace

void GpuHealth::check(OpenGpu& gpu) {
  if (!problem_.empty()) return;
  // The GPU outlives the work of its thread.
  const auto look = [&gpu] {
    if (const std::optional<cuda::Result> error = gpu.zeroing.find_sticky_error())
      throw Failure(Code::unavailable, "the daemon's context on ", gpu.description,
                    " has faulted: ", cuda::describe(*error));
  };
  gpu.thread.submit(look, [this](const std::optional<Failure>& failure) {
    if (failure) report_problem(failure->what());
  });
}

void GpuHealth::on_open_failure(const std::string& uuid, const Failure& failure, const Refuse& refuse) {
  if (failure.code() == Code::not_found)
    return search_for(uuid, Failure(Code::unavailable, failure.what()), refuse);
  if (problem_.empty()) return refuse(failure);
  if (restart_) return;
  refuse(Failure(Code::unavailable, "the daemon can no longer use this GPU: ", problem_,
                 "; the daemon exits once its jobs and regions are gone, so end those"));
}

void GpuHealth::search_for(const std::string& uuid, const Failure& unseen, const Refuse& refuse) {
  if (!restart_ || !is_gpu_uuid(uuid)) return refuse(unseen);
  const auto is_new = std::make_shared<bool>();
  searcher_.submit([this, uuid, is_new] { *is_new = restart_->would_see_gpu(uuid, is_stopping_); },
                   [this, uuid, is_new, unseen, refuse](const std::optional<Failure>&) {
                     if (!*is_new) return refuse(unseen);
                     report_problem(cat(uuid, " has appeared since the daemon started"));
                   });
}

void GpuHealth::report_problem(const std::string& problem) {
  if (!problem_.empty()) return;
  problem_ = problem;
  log::error(problem, restart_ ? "; the daemon restarts" : "; the daemon exits once nothing needs it");
  if (restart_) restart_->begin();
}

void GpuHealth::stop() {
  is_stopping_ = true;
  searcher_.stop();
}

}  // namespace farheap::daemon
