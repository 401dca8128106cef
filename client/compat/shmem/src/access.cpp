#include "client/compat/shmem/src/access.hpp"

#include <cstring>

#include "client/compat/shmem/src/statics.hpp"

namespace farheap::shmem {
namespace {

/// The local side is translated too, so that the daemon can copy it while the program goes on.
Transfer translate(shmem_ctx_t ctx, const Transfer& transfer) {
  return {in_heap(transfer.to), in_heap(transfer.from), transfer.bytes, rank_of(ctx, transfer.rank)};
}

Strided translate(shmem_ctx_t ctx, Strided rows) {
  rows.first = translate(ctx, rows.first);
  return rows;
}

/// Every PE has the same constants, so a get of them is a local copy. One from a PE that does not exist is
/// left for the library to refuse.
bool reads_constant(const Transfer& transfer) {
  return is_constant(transfer.from) && transfer.rank >= 0 && transfer.rank < Runtime::size();
}

}  // namespace

void put_bytes(shmem_ctx_t ctx, const Transfer& transfer, Return when) {
  const auto [to, from, bytes, rank] = translate(ctx, transfer);
  must((when == Return::at_once ? farheap_put_nbi : farheap_put)(job(), to, from, bytes, rank));
}

void put_value(shmem_ctx_t ctx, void* to, std::uint64_t value, std::size_t bytes, int pe) {
  must(farheap_put_value(job(), in_heap(to), value, bytes, rank_of(ctx, pe)));
}

void get_bytes(shmem_ctx_t ctx, const Transfer& transfer, Return when) {
  const auto [to, from, bytes, rank] = translate(ctx, transfer);
  if (bytes > 0 && reads_constant({to, from, bytes, rank})) {
    std::memcpy(to, from, bytes);
    return;
  }
  must((when == Return::at_once ? farheap_get_nbi : farheap_get)(job(), to, from, bytes, rank));
}

void put_and_signal(shmem_ctx_t ctx, const Transfer& transfer, std::uint64_t* word, std::uint64_t signal,
                    int op, Return when) {
  if (op != SHMEM_SIGNAL_SET && op != SHMEM_SIGNAL_ADD)
    throw Failure(Code::invalid_argument, "there is no signal operator ", op,
                  "; use SHMEM_SIGNAL_SET or _ADD");
  const Transfer data = translate(ctx, transfer);
  auto* heap_word = static_cast<std::uint64_t*>(in_heap(word));
  const auto update =
      op == SHMEM_SIGNAL_SET ? atomic::set(heap_word, signal) : atomic::add(heap_word, signal);
  must((when == Return::at_once ? farheap_put_update_nbi : farheap_put_update)(job(), &data, &update));
}

void put_rows(shmem_ctx_t ctx, const Strided& rows) {
  const Strided heap_rows = translate(ctx, rows);
  must(farheap_put_strided(job(), &heap_rows));
  routines::quiet();
}

void get_rows(shmem_ctx_t ctx, const Strided& rows) {
  const Strided heap_rows = translate(ctx, rows);
  if (!reads_constant(heap_rows.first)) {
    must(farheap_get_strided(job(), &heap_rows));
    return routines::quiet();
  }
  for (std::ptrdiff_t row = 0; row < static_cast<std::ptrdiff_t>(rows.count); ++row) {
    std::memcpy(static_cast<std::byte*>(rows.first.to) + row * rows.to_stride,
                static_cast<const std::byte*>(rows.first.from) + row * rows.from_stride, rows.first.bytes);
  }
}

void apply(shmem_ctx_t ctx, const farheap_update& wanted, int pe, void* old, Return when) {
  farheap_update update = wanted;
  update.word = in_heap(update.word);
  must((when == Return::at_once ? farheap_apply_nbi : farheap_apply)(job(), &update, in_heap(old),
                                                                     rank_of(ctx, pe)));
}

void routines::fence(shmem_ctx_t ctx) {
  if (ctx != SHMEM_CTX_INVALID) must(farheap_fence(job()));
}

void routines::quiet(shmem_ctx_t ctx) {
  if (ctx != SHMEM_CTX_INVALID) must(farheap_quiet(job()));
}

}  // namespace farheap::shmem
