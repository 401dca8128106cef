#include "client/src/collectives/messages.hpp"

#include <algorithm>
#include <bit>

#include "client/src/collectives/teams.hpp"

namespace farheap::client {
namespace {

/// A message's blocks only copy, so a few fill a link.
constexpr unsigned kMostBlocksOfMessage = 8;
constexpr std::uint64_t kBytesOfMessageBlock = 64 * kKiB;

bool is_on_gpu(const farheap_collective& broadcast) {
  return cuda::is_device_memory(broadcast.to) || cuda::is_device_memory(broadcast.from);
}

}  // namespace

std::vector<Messages::Message> Messages::parse(std::span<const farheap_collective> calls) const {
  team_.job().state.check();
  std::vector<Message> messages;
  std::vector<farheap_collective> own_receives;
  for (const farheap_collective& call : calls) {
    if (!is_message(call)) throw Failure(Code::invalid_argument, "a group can hold only sends and receives");
    if (call.root < 0 || call.root >= team_.size())
      throw Failure(Code::invalid_argument, "rank ", call.root,
                    " is not in the team; send to and receive from ranks 0 to ", team_.size() - 1);
    const bool receives = call.pattern == FARHEAP_RECEIVE;
    void* data = receives ? call.to : const_cast<void*>(call.from);
    const farheap_collective broadcast{FARHEAP_BROADCAST, call.type,         FARHEAP_SUM, 0, data, data,
                                       call.count,        call.element_bytes};
    if (receives && call.root == team_.table().index) {
      own_receives.push_back(broadcast);
    } else {
      messages.push_back({call.root, receives, broadcast});
    }
  }

  auto receive = own_receives.begin();
  bool are_paired = true;
  for (auto& [rank, receives, send] : messages) {
    if (rank != team_.table().index) continue;
    are_paired = receive != own_receives.end() && receive->type == send.type &&
                 receive->count == send.count && receive->element_bytes == send.element_bytes;
    if (!are_paired) break;
    send.to = (receive++)->to;
  }
  if (!are_paired || receive != own_receives.end())
    throw Failure(
        Code::invalid_argument,
        "each send to the rank itself needs a receive of the same count and type in the same group");
  return messages;
}

Messages::Peer& Messages::peer(int rank) {
  const std::scoped_lock lock(mutex_);
  return peers_[rank];
}

std::vector<Messages::Peer*> Messages::peers() {
  std::vector<Peer*> all;
  const std::scoped_lock lock(mutex_);
  for (auto& [rank, peer] : peers_) all.push_back(&peer);
  return all;
}

/// Both ranks make the lower rank's sending side first. Each team's root is its sender.
Team& Messages::connect(const Message& message, bool on_gpu) {
  Peer& other = peer(message.rank);
  const std::scoped_lock lock(other.connecting);
  const int own = team_.job().state.rank();
  const int theirs = team_.ranks()[message.rank];
  if (own == theirs && other.teams[0] == nullptr)
    other.teams[0] = teams_.make({own}, &team_, Team::Purpose::messages);
  for (const bool receives : {own > theirs, own < theirs}) {
    Team*& team = other.teams.at(receives ? 1 : 0);
    if (team != nullptr) continue;
    team = teams_.make(receives ? std::vector{theirs, own} : std::vector{own, theirs}, &team_,
                       Team::Purpose::messages);
    team->scratch().vote(on_gpu);
  }
  return *other.teams.at(message.receives ? 1 : 0);
}

void Messages::run_here(const Message& message) {
  Team& team = connect(message, team_.job().state.heaps().gpu() != nullptr && is_on_gpu(message.broadcast));
  impl::Signature signature = impl::Call{team.table(), message.broadcast}.signature();
  signature.call = FARHEAP_SEND;
  team.runner().run(message.broadcast, &signature);
}

std::shared_ptr<const StartedCall> Messages::start(const Message& message) {
  team_.bind_gpu_for(message.broadcast);
  return thread_for(message).start([this, message] { run_here(message); });
}

std::shared_ptr<const StartedCall> Messages::start(const farheap_collective& call) {
  return start(parse({&call, 1}).at(0));
}

void Messages::run(std::span<const farheap_collective> calls) {
  JobState& state = team_.job().state;
  const std::vector<Message> messages = parse(calls);
  if (messages.size() == 1) {
    team_.bind_gpu_for(messages[0].broadcast);
    thread_for(messages[0]).await_idle(state.identity().hooks);
    return run_here(messages[0]);
  }
  std::vector<std::shared_ptr<const StartedCall>> started;
  try {
    for (const Message& message : messages) started.push_back(start(message));
    for (const auto& call : started) call->await(FARHEAP_FOREVER, state.identity().hooks);
  } catch (const std::exception& error) {
    state.abandon(error.what());  // which ends the calls, so that the program can free their buffers
    for (const auto& call : started) call->await(FARHEAP_FOREVER, {});
    throw;
  }
  for (const auto& call : started) call->throw_if_failed();
}

/// All ranks put their messages in one order of the pairs of ranks. So neither connecting them one by one,
/// nor needing several launches, makes ranks wait for each other in a circle.
std::vector<Messages::Message> Messages::connect_in_order(std::span<const farheap_collective> calls) {
  std::vector<Message> messages = parse(calls);
  JobState& state = team_.job().state;
  state.gpu();
  const int own = team_.table().index;
  std::ranges::stable_sort(messages, {}, [&](const Message& message) {
    return std::pair(message.rank, message.receives == (own < message.rank));
  });
  for (const Message& message : messages) {
    thread_for(message).await_idle(state.identity().hooks);
    connect(message, true);
  }
  return messages;
}

void Messages::launch(std::span<const farheap_collective> calls, void* stream) {
  const std::vector<Message> messages = connect_in_order(calls);
  for (std::span<const Message> rest(messages); !rest.empty();) {
    const std::size_t count = std::min(rest.size(), GroupCall::kMostMessages);
    launch_together(rest.first(count), stream);
    rest = rest.subspan(count);
  }
}

void Messages::launch_together(std::span<const Message> messages, void* stream) {
  JobState& state = team_.job().state;
  GpuContext& gpu = state.gpu_for_kernels();
  GroupCall call{.context = gpu.kernel_context().copy};
  std::uint64_t longest = 0;
  for (const Message& message : messages) {
    GroupCall::Message& entry = call.messages[call.count];
    entry = connect(message, true).runner().prepare_message(message.broadcast, stream);
    if (call.count == 0 || entry.team != call.messages[call.count - 1].team) ++call.queues;
    entry.queue = call.queues - 1;
    ++call.count;
    longest = std::max(longest, entry.count * entry.element_bytes);
  }
  const unsigned most = std::clamp(gpu.most_waiting_blocks() / call.queues, 1U, kMostBlocksOfMessage);
  const unsigned blocks = std::bit_floor(
      static_cast<unsigned>(std::clamp<std::uint64_t>(longest / kBytesOfMessageBlock, 1, most)));
  const bool is_launched = state.attempt([&] {
    gpu.launch(call, {blocks * call.queues, kBlockThreads}, stream);
    return true;
  });
  if (!is_launched) state.throw_failure("");
}

bool Messages::is_idle() {
  return std::ranges::all_of(
      peers(), [](Peer* peer) { return std::ranges::all_of(peer->threads, &CallThread::is_idle); });
}

void Messages::await_idle() {
  for (Peer* peer : peers()) {
    for (CallThread& thread : peer->threads) thread.await_idle();
  }
}

void Messages::release() {
  for (Peer* peer : peers()) {
    for (Team* team : std::exchange(peer->teams, {})) {
      if (team != nullptr) team->release();
    }
  }
}

}  // namespace farheap::client
