// A node's part in a collective allocation: passes votes to the home, carries out its plan, and answers the
// ranks. cluster/job_home.hpp has the other half.
#include <algorithm>

#include "daemon/local_job.hpp"
#include "proto/problem.hpp"

namespace farheap::daemon {

void LocalJob::vote(Rank rank, const wire::Allocate& allocate) {
  Member& member = members_.at(rank);
  const bool lacks_gpu = allocate.heap() == wire::GPU_HEAP && !member.gpu && !allocate.has_problem();
  if (!wire::Heap_IsValid(allocate.heap()) || lacks_gpu) {
    throw Failure(Code::invalid_argument,
                  "an allocation must name the host heap, or the GPU heap once a GPU is bound");
  }
  member.voting = true;
  wire::Note note = note_for(id_);
  note.mutable_vote()->set_rank(index(rank));
  *note.mutable_vote()->mutable_allocate() = allocate;
  tell_home(std::move(note));
}

void LocalJob::prepare(const wire::Plan& plan) {
  planned_heap_ = plan.heap();
  prepared_.Clear();
  unprepared_ = members_.size();
  for (auto& [rank, member] : members_) prepare_rank(rank, member, plan);
}

void LocalJob::prepare_rank(Rank rank, Member& member, const wire::Plan& plan) {
  Chunks& chunks = member.heaps.at(plan.heap());
  const std::shared_ptr<OpenGpu> gpu = plan.heap() == wire::GPU_HEAP ? member.gpu->gpu : nullptr;
  SetupThread& thread = gpu ? gpu->thread : services_.host_setup;
  const auto made = std::make_shared<std::shared_ptr<Chunk>>();

  Task work;
  if (plan.has_grow()) {
    work = [made, gpu, &thread, extent = plan.grow()] {
      *made = thread.keep(std::make_unique<Chunk>(extent.offset(), extent.bytes(), gpu));
    };
  } else if (const wire::Extent& dirty = plan.zero(); dirty.bytes() > 0) {
    for (const auto& chunk : chunks) {
      if (chunk->holds(dirty.offset(), dirty.bytes()))
        work = [chunk, dirty] { chunk->zero(dirty.offset(), dirty.bytes()); };
    }
  }
  for (const wire::Extent& retired : plan.retire().chunks()) {
    std::erase_if(chunks, [&](const auto& chunk) { return chunk->offset() == retired.offset(); });
  }
  if (!work) {
    count_prepared();
    return;
  }

  thread.submit(std::move(work),
                unless_over([this, rank, made, &chunks](const std::optional<Failure>& failure) {
                  if (failure)
                    *prepared_.mutable_problem() =
                        to_problem(Failure(failure->code(), describe(rank), ": ", failure->what()));
                  if (*made) {
                    chunks.push_back(members_.at(rank).proposed = std::move(*made));
                    std::sort(chunks.begin(), chunks.end(),
                              [](const auto& a, const auto& b) { return a->offset() < b->offset(); });
                  }
                  count_prepared();
                }));
}

void LocalJob::count_prepared() {
  if (--unprepared_ > 0) return;
  // A signal can arrive the moment the allocation returns anywhere, so the worker must know the chunks first.
  publish_chunks(unless_over([this] {
    wire::Note note = note_for(id_);
    *note.mutable_prepared() = prepared_;
    tell_home(std::move(note));
  }));
}

void LocalJob::publish_chunks(Task then) {
  std::map<Rank, Chunks> heaps;
  for (const auto& [rank, member] : members_) heaps[rank] = member.heaps.at(planned_heap_);
  const auto region = planned_heap_ == wire::GPU_HEAP ? impl::Region::gpu_heap : impl::Region::host_heap;
  services_.worker.change_job(
      id_, [heaps = std::move(heaps), region, &loop = services_.loop, then = std::move(then)](ProxyJob& job) {
        for (const auto& [rank, chunks] : heaps) job.memory(rank).set_chunks(region, chunks);
        loop.post(then);
      });
}

void LocalJob::announce(const wire::Outcome& outcome) {
  wire::Reply reply;
  if (outcome.has_allocated()) *reply.mutable_allocated() = outcome.allocated();
  if (outcome.has_retired()) *reply.mutable_retired() = outcome.retired();
  if (outcome.has_problem()) *reply.mutable_refused() = outcome.problem();
  for (auto& [rank, member] : members_) {
    if (!std::exchange(member.voting, false)) continue;
    if (outcome.has_allocated()) send_proposed_chunks(member.client);
    services_.clients.answer(member.client, reply);
  }

  bool withdrew = false;
  for (auto& [rank, member] : members_) {
    const std::shared_ptr<Chunk> proposed = std::move(member.proposed);
    if (proposed && !outcome.has_allocated())
      withdrew |= std::erase(member.heaps.at(planned_heap_), proposed) > 0;
  }
  if (withdrew) publish_chunks([] {});
}

void LocalJob::send_proposed_chunks(ClientId client) {
  for (const auto& [rank, member] : members_) {
    if (!member.proposed) continue;
    wire::Reply reply;
    reply.mutable_chunk()->set_rank(index(rank));
    wire::Extent& extent = *reply.mutable_chunk()->mutable_extent();
    extent.set_heap(planned_heap_);
    extent.set_offset(member.proposed->offset());
    extent.set_bytes(member.proposed->bytes());
    services_.clients.send(client, reply, {member.proposed, &member.proposed->descriptor()});
  }
}

}  // namespace farheap::daemon
