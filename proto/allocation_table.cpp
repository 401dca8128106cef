#include "proto/allocation_table.hpp"

#include <iterator>

#include "common/failure.hpp"
#include "proto/limits.hpp"

namespace farheap {
namespace {

/// This many entries leave room in a packet for the longest team.
constexpr int kEntriesOfPage = 256;
/// A job has a host heap and a GPU heap.
constexpr std::size_t kHeaps = 2;

}  // namespace

void AllocationTable::note_chunk(std::uint64_t allocation, const wire::Chunk& chunk) {
  const auto request = open_requests_.find(allocation);
  if (request == open_requests_.end()) return;
  wire::Chunk& kept = teams_[team_of(request->second)].chunks[start_of(chunk.extent())];
  *kept.mutable_extent() = chunk.extent();
  kept.set_adopted(chunk.adopted());
}

void AllocationTable::note_answer(const wire::Reply& answer) {
  const auto entry = open_requests_.extract(answer.allocation());
  if (!entry) return;
  const wire::Allocate& request = entry.mapped();
  const auto known = teams_.find(team_of(request));
  if (known != teams_.end() && answer.decision() != 0) known->second.decision = answer.decision();
  if (const wire::Extent& extent = answer.allocated(); answer.has_allocated()) {
    allocations_[start_of(extent)] = extent.bytes();
    if (request.is_workspace() && extent.heap() == wire::HOST_HEAP) workspaces_.insert(extent.offset());
  }
}

bool AllocationTable::holds(const wire::Extent& extent) const {
  if (extent.bytes() == 0 || (extent.offset() | extent.bytes()) % kAllocationGrain != 0) return false;
  const auto after = allocations_.upper_bound(start_of(extent));
  if (after == allocations_.begin()) return false;
  const auto& [start, bytes] = *std::prev(after);
  const std::uint64_t before = extent.offset() - start.second;
  return start.first == extent.heap() && before < bytes && extent.bytes() <= bytes - before;
}

bool AllocationTable::note_release(const wire::Extent& released) {
  if (!holds(released)) return false;
  if (released.heap() == wire::HOST_HEAP) workspaces_.erase(released.offset());
  const auto allocation = std::prev(allocations_.upper_bound(start_of(released)));
  const std::uint64_t before = released.offset() - allocation->first.second;
  const std::uint64_t after = allocation->second - before - released.bytes();
  if (before > 0) {
    allocation->second = before;
  } else {
    allocations_.erase(allocation);
  }
  if (after > 0) allocations_[{released.heap(), released.offset() + released.bytes()}] = after;
  return true;
}

void AllocationTable::note_retired(const wire::Retired& retired) {
  std::set<Start> starts;
  for (const wire::Extent& chunk : retired.chunks()) starts.insert(start_of(chunk));
  for (auto& [team, known] : teams_)
    std::erase_if(known.chunks, [&](const auto& chunk) { return starts.contains(chunk.first); });
  std::erase_if(teams_, [](const auto& known) { return known.second.chunks.empty(); });
}

std::size_t AllocationTable::chunks() const {
  std::size_t count = 0;
  for (const auto& [team, known] : teams_) count += known.chunks.size();
  return count;
}

std::size_t AllocationTable::team_entries() const {
  std::size_t count = 0;
  for (const auto& [team, known] : teams_) count += team.size();
  return count;
}

std::vector<wire::AllocationTablePage> AllocationTable::pages() const {
  std::vector<wire::AllocationTablePage> pages;
  for (const auto& [team, known] : teams_) {
    wire::AllocationTablePage blank;
    blank.mutable_team()->Add(team.begin(), team.end());
    blank.set_decision(known.decision);
    pages.push_back(blank);
    for (const auto& [start, chunk] : known.chunks) {
      if (pages.back().chunks_size() == kEntriesOfPage) pages.push_back(blank);
      *pages.back().add_chunks() = chunk;
    }
  }
  pages.emplace_back();
  for (const auto& [start, bytes] : allocations_) {
    if (pages.back().allocations_size() == kEntriesOfPage) pages.emplace_back();
    wire::Extent& extent = *pages.back().add_allocations();
    extent.set_heap(start.first);
    extent.set_offset(start.second);
    extent.set_bytes(bytes);
    if (start.first == wire::HOST_HEAP && workspaces_.contains(start.second))
      pages.back().add_workspaces(start.second);
  }
  return pages;
}

void AllocationTable::add(const wire::AllocationTablePage& page) {
  if (page.decision() != 0) {
    TeamAllocations& known = teams_[Team(page.team().begin(), page.team().end())];
    known.decision = page.decision();
    for (const wire::Chunk& chunk : page.chunks()) {
      wire::Chunk& kept = known.chunks[start_of(chunk.extent())];
      kept.mutable_extent()->set_heap(chunk.extent().heap());
      kept.mutable_extent()->set_offset(chunk.extent().offset());
      kept.mutable_extent()->set_bytes(chunk.extent().bytes());
      kept.set_adopted(chunk.adopted());
    }
  }
  for (const wire::Extent& extent : page.allocations()) allocations_[start_of(extent)] = extent.bytes();
  for (const std::uint64_t offset : page.workspaces()) {
    if (allocations_.contains({wire::HOST_HEAP, offset})) workspaces_.insert(offset);
  }

  if (teams_.size() > kHeaps * kMaxChunks || chunks() > kHeaps * kMaxChunks ||
      allocations_.size() > kHeaps * kMaxAllocations)
    throw Failure(Code::invalid_argument,
                  "its allocation table has more teams, chunks or allocations than a job can");
}

}  // namespace farheap
