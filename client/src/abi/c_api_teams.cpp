// The C ABI for teams, collectives and streams.
#include "client/src/abi/c_api.hpp"
#include "client/src/collectives/stream_order.hpp"

using namespace farheap::client;

struct farheap_collective_request {  // NOLINT(readability-identifier-naming): named by the C header
  JobState& state;
  std::shared_ptr<const StartedCall> call;
};

namespace {

/// As `given`, in a call that the other ranks of `team` wait in. A null `team` is left for `given` to refuse.
template <class Object>
Object& given_or_refuse(Team* team, Object* pointer, const char* name) {
  if (team != nullptr && pointer == nullptr) team->refuse();
  return given(pointer, name);
}

std::span<const farheap_collective> listed_calls(const farheap_collective* calls, std::size_t count) {
  return {count > 0 ? &given(calls, "calls") : nullptr, count};
}

/// A rank that can bind no GPU has queued no call of the team, so its host can tell the others.
void bind_gpu_or_refuse(Team& team) {
  try {
    team.job().state.gpu();
  } catch (const farheap::Failure&) {
    team.refuse();
    throw;
  }
}

}  // namespace

farheap_status farheap_split_strided(farheap_team* parent, int start, int stride, int size,
                                     farheap_team** team) {
  return guarded([&] {
    given_or_refuse(parent, team, "team") = nullptr;
    *team = given(parent, "parent").split_strided(start, stride, size);
  });
}

farheap_status farheap_split_2d(farheap_team* parent, int width, farheap_team** row, farheap_team** column) {
  return guarded([&] {
    given_or_refuse(parent, row, "row") = nullptr;
    given_or_refuse(parent, column, "column") = nullptr;
    std::tie(*row, *column) = given(parent, "parent").split_2d(width);
  });
}

farheap_status farheap_split_by_node(farheap_team* parent, farheap_team** team) {
  return guarded([&] {
    given_or_refuse(parent, team, "team") = nullptr;
    *team = given(parent, "parent").split_by_node();
  });
}

farheap_status farheap_split_by_gpu_access(farheap_team* parent, farheap_team** team) {
  return guarded([&] {
    given_or_refuse(parent, team, "team") = nullptr;
    *team = given(parent, "parent").split_by_gpu_access();
  });
}

farheap_status farheap_form_team(farheap_job* job, const int* ranks, int size, farheap_team** team) {
  return guarded([&] {
    if (team != nullptr) *team = nullptr;
    const std::span members(&given(ranks, "ranks"), static_cast<std::size_t>(std::max(size, 0)));
    if (team == nullptr) given(job, "job").teams.refuse(members, "the argument `team` is null");
    farheap_team*& formed = given(team, "team");
    formed = given(job, "job").teams.form(members);
  });
}

void farheap_team_release(farheap_team* team) {
  if (team != nullptr) guarded([&] { team->release(); });
}

int farheap_team_rank(const farheap_team* team) { return team != nullptr ? team->table().index : -1; }

int farheap_team_size(const farheap_team* team) { return team != nullptr ? team->size() : -1; }

int farheap_team_translate(const farheap_team* from, int rank, const farheap_team* to) {
  if (from == nullptr || to == nullptr || rank < 0 || rank >= from->size()) return -1;
  return to->index_of(from->ranks()[rank]);
}

farheap_status farheap_team_allocate(farheap_team* team, farheap_memory memory, size_t bytes,
                                     size_t alignment, void** pointer) {
  return guarded([&] {
    check_allocation(team, memory, pointer);
    *pointer = given(team, "team").allocate({memory, bytes, alignment});
  });
}

farheap_status farheap_team_device_handle(farheap_team* team, uint32_t layout, farheap_device_team* device) {
  return guarded([&] {
    check_layout(layout);
    given(device, "device") = given(team, "team").device();
  });
}

farheap_status farheap_run(farheap_team* team, const farheap_collective* collective) {
  return guarded([&] {
    const farheap_collective& call = given_or_refuse(team, collective, "collective");
    Team& runner = given(team, "team");
    is_message(call) ? runner.messages().run({&call, 1}) : runner.run(call);
  });
}

farheap_status farheap_run_group(farheap_team* team, const farheap_collective* calls, size_t count) {
  return guarded([&] { given(team, "team").messages().run(listed_calls(calls, count)); });
}

farheap_status farheap_team_reserve_scratch(farheap_team* team, farheap_memory memory) {
  return guarded([&] {
    if (team != nullptr && memory != FARHEAP_HOST && memory != FARHEAP_GPU) team->refuse();
    given(team, "team").reserve_scratch(checked(memory));
  });
}

farheap_status farheap_start(farheap_team* team, const farheap_collective* collective,
                             farheap_collective_request** request) {
  return guarded([&] {
    const farheap_collective& call = given_or_refuse(team, collective, "collective");
    (is_message(call) ? given(request, "request") : given_or_refuse(team, request, "request")) = nullptr;
    Team& runner = given(team, "team");
    *request = new farheap_collective_request{
        runner.job().state, is_message(call) ? runner.messages().start(call) : runner.start(call)};
  });
}

farheap_status farheap_collective_wait(farheap_collective_request* request, uint64_t timeout_ns) {
  return guarded([&] {
    JobState& state = given(request, "request").state;
    if (state.is_inherited()) state.throw_unusable();
    if (!request->call->await(timeout_ns, state.identity().hooks)) {
      throw farheap::Failure(farheap::Code::timed_out, "rank ", state.rank(), " waited ",
                             farheap::format_duration(farheap::Duration(timeout_ns)),
                             " for a collective that it had started");
    }
    request->call->throw_if_failed();
  });
}

void farheap_collective_release(farheap_collective_request* request) { delete request; }

farheap_status farheap_run_step(farheap_team* team, const farheap_collective* step,
                                const farheap_collective* whole) {
  return guarded([&] {
    const farheap_collective& named = given_or_refuse(team, whole, "whole");
    given(team, "team").run(given_or_refuse(team, step, "step"), &named);
  });
}

farheap_status farheap_refuse_collective(farheap_team* team) {
  return guarded([&] { given(team, "team").refuse(); });
}

farheap_status farheap_refuse_allocation(farheap_team* team, const char* reason) {
  return guarded(
      [&] { given(team, "team").refuse_allocation(reason != nullptr ? reason : "it did not say which"); });
}

farheap_status farheap_stream_run(farheap_team* team, const farheap_collective* collective, void* stream) {
  return guarded([&] {
    if (collective != nullptr && is_message(*collective))
      return given(team, "team").messages().launch({collective, 1}, stream);
    bind_gpu_or_refuse(given(team, "team"));
    if (collective == nullptr) team->job().state.abandon("it queued a null collective on a stream");
    team->runner().launch(given(collective, "collective"), stream);
  });
}

farheap_status farheap_stream_run_group(farheap_team* team, const farheap_collective* calls, size_t count,
                                        void* stream) {
  return guarded([&] { given(team, "team").messages().launch(listed_calls(calls, count), stream); });
}

farheap_status farheap_stream_connect(farheap_team* team, const farheap_collective* calls, size_t count) {
  return guarded([&] { given(team, "team").messages().connect_for_stream(listed_calls(calls, count)); });
}

farheap_status farheap_stream_get(farheap_job* job, const farheap_transfer* transfer, void* stream) {
  return guarded([&] { StreamOrder(given(job, "job"), stream).get(checked(transfer)); });
}

farheap_status farheap_stream_put(farheap_job* job, const farheap_transfer* transfer,
                                  farheap_counter* counter, uint64_t amount, void* stream) {
  return guarded([&] {
    StreamOrder(given(job, "job"), stream).put(checked(transfer), optional_signal(counter, amount));
  });
}

farheap_status farheap_stream_put_update(farheap_job* job, const farheap_transfer* transfer,
                                         const farheap_update* update, void* stream) {
  return guarded(
      [&] { StreamOrder(given(job, "job"), stream).put(checked(transfer), checked(update, true)); });
}

farheap_status farheap_stream_put_value(farheap_job* job, const farheap_transfer* transfer, void* stream) {
  return guarded([&] { StreamOrder(given(job, "job"), stream).put_value(given(transfer, "transfer")); });
}

farheap_status farheap_stream_put_strided(farheap_job* job, const farheap_strided* strided, void* stream) {
  return guarded(
      [&] { StreamOrder(given(job, "job"), stream).transfer_rows(given(strided, "strided"), true); });
}

farheap_status farheap_stream_get_strided(farheap_job* job, const farheap_strided* strided, void* stream) {
  return guarded(
      [&] { StreamOrder(given(job, "job"), stream).transfer_rows(given(strided, "strided"), false); });
}

farheap_status farheap_stream_wait(farheap_job* job, const farheap_counter* counter, uint64_t at_least,
                                   void* stream) {
  return guarded([&] {
    StreamOrder(given(job, "job"), stream)
        .await_counter(ControlCall::wait, const_cast<farheap_counter*>(counter), at_least);
  });
}

farheap_status farheap_stream_take(farheap_job* job, farheap_counter* counter, uint64_t amount,
                                   void* stream) {
  return guarded(
      [&] { StreamOrder(given(job, "job"), stream).await_counter(ControlCall::take, counter, amount); });
}

farheap_status farheap_stream_wait_words(farheap_job* job, const farheap_watch* watch, void* stream) {
  return guarded([&] { StreamOrder(given(job, "job"), stream).wait(given(watch, "watch")); });
}

farheap_status farheap_stream_quiet(farheap_job* job, void* stream) {
  return guarded([&] { StreamOrder(given(job, "job"), stream).quiet(); });
}
