#include "client/src/collectives/collective_runner.hpp"

#include <algorithm>
#include <vector>

#include "client/src/collectives/helper_stream.hpp"
#include "client/src/collectives/signature_text.hpp"
#include "client/src/collectives/stream_collective.hpp"
#include "common/float_environment.hpp"
#include "proto/fault_text.hpp"

namespace farheap::client {
namespace {

using impl::Signature;
using impl::Status;

/// A host thread copies GPU memory through the driver, which beats a launch only up to about here.
constexpr std::uint64_t kLongestWithoutKernel = 64 * kKiB;

bool is_long(const impl::Call& call) {
  return std::max(call.source_bytes(), call.destination_bytes()) > kLongestWithoutKernel;
}

}  // namespace

void CollectiveRunner::run(const farheap_collective& call, const Signature* whole) {
  job_.state.check_joined();
  const CallOrder::Turn turn(order_);
  const impl::Call view{table(), call};
  const CollectiveChecks checks(job_, table(), call);
  Signature signature = whole != nullptr ? *whole : view.refusal();
  GpuBuffers buffers;
  try {
    buffers = checks.check_for_host(signature.call);
  } catch (const Failure&) {
    tell_of_bad_argument(signature.call);
    throw;
  }
  if (whole == nullptr) signature = view.signature();

  const bool uses_kernel =
      buffers.any() && is_long(view) && job_.state.gpu().has_kernels() && checks.are_buffers_reachable();
  Status status = Status::failed;
  const bool may_start = !impl::has_failed(job_.state.context()) && await_streams(signature.call);
  const std::uint32_t round = next_round(signature.call);
  if (may_start) {
    scratch_.prepare(view, uses_kernel);
    status = uses_kernel ? run_in_kernel(call, signature) : run_here(call, signature, buffers);
  }
  throw_unless_done(status, round);
}

Status CollectiveRunner::run_here(const farheap_collective& call, const Signature& signature,
                                  const GpuBuffers& buffers) {
  if (call.pattern == FARHEAP_BARRIER && !job_.operations.complete_gpu_work()) return Status::failed;
  const impl::Participant<CollectiveCaller> self{caller(buffers), job_.state.context(), table(), call,
                                                 signature.call};
  const impl::Offer offer{
      signature, buffers.any() ? 0 : CollectiveChecks(job_, table(), call).digest_of_places(false), 1};
  const DefaultFloatEnvironment environment;
  Status status = Status::failed;
  job_.state.attempt([&] {
    status = impl::CollectiveExecutor<CollectiveCaller>::finish(self, impl::open_collective(self, offer));
    return true;
  });
  return status;
}

Status CollectiveRunner::run_in_kernel(const farheap_collective& call, const Signature& signature) {
  HelperStream helper(job_.state.gpu(), table().size, call);
  const bool has_ended = job_.state.attempt([&] {
    StreamCollective(job_, tables_, helper.call(), signature)
        .launch(helper.stream(), order_.enter_stream(helper.stream()), true);
    return await_streams(signature.call);
  });
  // This also ends the kernel after an interrupt, which `helper` is about to wait for.
  if (!has_ended) throw_unless_done(Status::failed, next_round(signature.call));
  helper.return_counts();
  return static_cast<Status>(impl::load_relaxed(&table().workspace->status));
}

/// The other ranks' streams are waiting, and only a failure of the job can end their wait.
template <class Queue>
void CollectiveRunner::queue_or_abandon(const farheap_collective& call, unsigned name, Queue queue) {
  const CallOrder::Turn turn(order_);
  try {
    CollectiveChecks(job_, table(), call).check_for_stream(name);
    scratch_.prepare({table(), call}, true);
    queue();
  } catch (const Failure& failure) {
    job_.state.abandon(failure.what());
    throw;
  }
}

void CollectiveRunner::launch(const farheap_collective& call, void* stream) {
  queue_or_abandon(call, call.pattern, [&] {
    StreamCollective collective(job_, tables_, call, impl::Call{table(), call}.signature());
    collective.launch(stream, order_.enter_stream(stream), false);
  });
}

GroupCall::Message CollectiveRunner::prepare_message(const farheap_collective& broadcast, void* stream) {
  GroupCall::Message message{nullptr, broadcast.to,  broadcast.from, broadcast.count, broadcast.element_bytes,
                             0,       broadcast.type};
  queue_or_abandon(broadcast, FARHEAP_SEND, [&] {
    message.team = tables_.uploaded();
    message.ticket = order_.enter_stream(stream);
  });
  return message;
}

void CollectiveRunner::agree(const Signature& signature) {
  job_.state.check();
  const CallOrder::Turn turn(order_);
  const std::uint32_t round = next_round(signature.call);
  throw_unless_done(meet(signature), round);
}

void CollectiveRunner::refuse(unsigned name) {
  const CallOrder::Turn turn(order_);
  tell_of_bad_argument(name);
}

void CollectiveRunner::tell_of_bad_argument(unsigned name) {
  job_.state.check();
  const std::uint32_t round = next_round(name);
  const Status status = meet({.call = static_cast<std::uint8_t>(name), .error = Signature::bad_argument});
  if (status == Status::failed) throw_unless_done(status, round);
  impl::store_relaxed(&table().workspace->runs, 0);
}

Status CollectiveRunner::meet(const Signature& signature) {
  if (!await_streams(signature.call)) return Status::failed;
  const GpuBuffers none;
  return impl::run_barrier(caller(none), job_.state.context(), table(), signature, false);
}

bool CollectiveRunner::await_streams(unsigned name) {
  const GpuBuffers none;
  return job_.state.attempt([&] {
    return order_.are_streams_done() || caller(none).await_ranks(job_.state.context(), next_round(name),
                                                                 [&] { return order_.are_streams_done(); });
  });
}

CollectiveCaller CollectiveRunner::caller(const GpuBuffers& buffers) const {
  return {job_, table(), buffers};
}

std::uint32_t CollectiveRunner::next_round(unsigned name) const {
  return impl::BarrierId::pack(table().label, name, impl::load_relaxed(&table().workspace->rounds) + 1);
}

void CollectiveRunner::throw_unless_done(Status status, std::uint32_t round) {
  if (status == Status::done) return;
  if (status != Status::mismatch) job_.state.throw_failure("waited in " + describe_barrier(round));
  const std::string mismatch = describe_mismatch();
  impl::store_relaxed(&table().workspace->runs, 0);
  throw Failure(Code::disagreement, mismatch);
}

/// If the list of runs is full, it leaves out the ranks after the first of the last run.
std::string CollectiveRunner::describe_mismatch() const {
  impl::Workspace& workspace = *table().workspace;
  const std::span runs(workspace.signature_runs(), impl::load_acquire(&workspace.runs));
  if (runs.empty()) return "";
  std::vector<Signature> signatures;
  for (const impl::SignatureRun& run : runs) {
    if (!signatures.empty()) signatures.resize(run.first, signatures.back());
    signatures.push_back(run.signature);
  }
  if (runs.size() < impl::Workspace::kMostRuns) signatures.resize(table().size, signatures.back());
  return client::describe_mismatch(signatures, tables_.ranks());
}

}  // namespace farheap::client
