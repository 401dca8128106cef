#include "client/compat/shmem/src/statics.hpp"

#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "client/compat/runtime/ending.hpp"
#include "client/compat/runtime/teams.hpp"
#include "client/compat/shmem/src/program_digest.hpp"
#include "common/units.hpp"

namespace farheap::shmem {
namespace {

struct Segment {
  std::byte* start = nullptr;
  std::size_t bytes = 0;
  std::size_t offset = 0;  // in the allocation

  bool holds(const void* pointer) const {
    return reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(start) < bytes;
  }
};

/// A linker makes a few of each kind. Those that are not used are empty.
template <std::size_t kCount>
using Segments = std::array<Segment, kCount>;

struct Program {
  Segments<4> variables;
  Segments<8> constants;
  std::size_t variable_bytes = 0;
  std::byte* heap_mapping = nullptr;
  bool is_shared = false;
};

constinit Program program;
thread_local void* snapshot = MAP_FAILED;

std::size_t page_bytes() { return getpagesize(); }

void add(std::span<Segment> segments, std::uintptr_t start, std::uintptr_t end, std::size_t offset) {
  const auto free =
      std::find_if(segments.begin(), segments.end(), [](Segment one) { return one.bytes == 0; });
  if (free == segments.end())
    throw Failure(Code::invalid_argument, "the program has more than ", segments.size(),
                  " segments of one kind");
  *free = {reinterpret_cast<std::byte*>(start), end - start, offset};  // NOLINT(performance-no-int-to-ptr)
}

dl_phdr_info find_executable() {
  dl_phdr_info self{};
  const auto take_first = [](dl_phdr_info* object, std::size_t, void* first) {
    *static_cast<dl_phdr_info*>(first) = *object;
    return 1;
  };
  dl_iterate_phdr(take_first, &self);
  return self;
}

Program inspect_program() {
  const dl_phdr_info self = find_executable();
  const std::span headers(self.dlpi_phdr, self.dlpi_phnum);

  Program found;
  for (const auto& header : headers) {
    if (header.p_type != PT_LOAD) continue;
    std::uintptr_t start = self.dlpi_addr + header.p_vaddr;
    const std::uintptr_t end = start + header.p_memsz;
    if ((header.p_flags & PF_W) == 0) {
      add(found.constants, start, end, 0);
      continue;
    }
    // The loader makes the head of a writable segment read-only once it has relocated it.
    for (const auto& frozen : headers) {
      if (frozen.p_type != PT_GNU_RELRO || frozen.p_vaddr != header.p_vaddr) continue;
      add(found.constants, start, start + frozen.p_memsz, 0);
      start += frozen.p_memsz;
    }
    if (start >= end) continue;
    start -= start % page_bytes();
    add(found.variables, start, round_up(end, page_bytes()), found.variable_bytes);
    found.variable_bytes += round_up(end, page_bytes()) - start;
  }
  return found;
}

/// For each page of the variables, whether it may hold anything. Reading an untouched page of the heap would
/// commit it.
std::vector<unsigned char> used_pages() {
  std::vector<unsigned char> used(program.variable_bytes / page_bytes());
  const auto wait_for_words = [&](const Segment& segment) {
    return segment.bytes == 0 ||
           mincore(segment.start, segment.bytes, &used[segment.offset / page_bytes()]) == 0;
  };
  struct sysinfo host {};
  // A page that is not resident is an untouched one only if nothing has been swapped out.
  const bool is_known = program.is_shared &&
                        std::all_of(program.variables.begin(), program.variables.end(), wait_for_words) &&
                        sysinfo(&host) == 0 && host.freeswap == host.totalswap;
  if (!is_known) std::fill(used.begin(), used.end(), 1);
  return used;
}

/// The destination is zero. Writing only what is not keeps a large array that was never touched out of
/// memory. The reads cross the gaps between variables, which AddressSanitizer would object to in `memcpy`
/// too.
__attribute__((no_sanitize_address)) void copy_variables(void* into) {
  const std::vector<unsigned char> used = used_pages();
  const std::size_t page = page_bytes();
  for (const Segment& segment : program.variables) {
    for (std::size_t start = 0; start < segment.bytes; start += page) {
      if (used[(segment.offset + start) / page] % 2 == 0) continue;
      const auto* from = reinterpret_cast<const volatile std::uint64_t*>(segment.start + start);
      auto* to = static_cast<std::uint64_t*>(into) + (segment.offset + start) / sizeof *from;
      for (std::size_t i = 0; i < page / sizeof *from; ++i) {
        if (const std::uint64_t word = from[i]; word != 0) to[i] = word;
      }
    }
  }
}

/// Maps `memory` in the place of the variables. If it `stays`, it is shared and is then mapped in both
/// places.
bool replace_variables(void* memory, bool stays) {
  return std::all_of(program.variables.begin(), program.variables.end(), [&](const Segment& segment) {
    return segment.bytes == 0 ||
           (mremap(static_cast<std::byte*>(memory) + segment.offset, stays ? 0 : segment.bytes, segment.bytes,
                   MREMAP_MAYMOVE | MREMAP_FIXED, segment.start) != MAP_FAILED &&
            madvise(segment.start, segment.bytes, MADV_DOFORK) == 0);
  });
}

// A forked child gets a private copy. It is made before the fork, since the parent runs on after that.
void before_fork() {
  if (!program.is_shared) return;
  snapshot =
      mmap(nullptr, program.variable_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (snapshot != MAP_FAILED) copy_variables(snapshot);
}

void in_parent() {
  if (snapshot != MAP_FAILED) munmap(std::exchange(snapshot, MAP_FAILED), program.variable_bytes);
}

void in_child() {
  if (!std::exchange(program.is_shared, false)) return;
  if (snapshot != MAP_FAILED && replace_variables(std::exchange(snapshot, MAP_FAILED), false)) return;
  compat::print_error("a forked child has no memory for its own copy of the program's variables");
  _exit(EXIT_FAILURE);
}

/// Handlers that are registered first run last before a fork and first after it. So those of the program,
/// which write its variables, see what they would without us.
__attribute__((constructor)) void watch_forks() { pthread_atfork(before_fork, in_parent, in_child); }

/// Collective. Every rank compares its program with that of rank 0.
void require_same_program(farheap_job* job) {
  const ProgramDigest own = ProgramDigest::of(find_executable());
  void* published = nullptr;
  compat::must(farheap_allocate(job, FARHEAP_HOST, sizeof own, 0, &published));
  *static_cast<ProgramDigest*>(published) = own;
  compat::must(farheap_barrier(job));
  ProgramDigest first{};
  compat::must(farheap_get(job, &first, published, sizeof first, 0));
  if (!own.matches(first)) {
    throw Failure(Code::disagreement,
                  "global variables can be symmetric only if every rank runs the same program, ", "and rank ",
                  farheap_rank(job), " runs another build than rank 0; copy one executable to every node");
  }
  compat::must(farheap_barrier(job));
  compat::must(farheap_release(job, published));
}

}  // namespace

void share_statics(farheap_job* job) {
  require_same_program(job);
  const bool was_shared = program.is_shared;
  program = inspect_program();
  program.is_shared = was_shared;
  void* heap_mapping = nullptr;
  compat::must(farheap_allocate(job, FARHEAP_HOST, program.variable_bytes, page_bytes(), &heap_mapping));
  copy_variables(heap_mapping);
  if (!replace_variables(heap_mapping, true)) throw_errno("map the program's variables into the heap");
  program.heap_mapping = static_cast<std::byte*>(heap_mapping);
  program.is_shared = true;
  compat::must(farheap_barrier(job));  // no put may land before its target has made its copy
}

void* in_heap(const void* pointer) {
  for (const Segment& segment : program.variables) {
    if (segment.holds(pointer))
      return program.heap_mapping + segment.offset + (static_cast<const std::byte*>(pointer) - segment.start);
  }
  return const_cast<void*>(pointer);
}

bool is_constant(const void* pointer) {
  return std::any_of(program.constants.begin(), program.constants.end(),
                     [&](const Segment& segment) { return segment.holds(pointer); });
}

}  // namespace farheap::shmem
