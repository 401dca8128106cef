// The one-shot algorithm through GPU memory. The data travels as `TaggedWord`s beside the headers of a
// `GpuRound`, so it needs no fence.
#pragma once

#include "farheap/impl/collectives/gpu_round.cuh"

namespace farheap::impl {

/// Stands for an element type that is known only at run time.
struct AnyType {};

// These two move a word of a buffer that is not aligned, or is not whole.
template <class Word>
FARHEAP_OUTLINE Word load_bytes(const unsigned char* from, unsigned bytes) {
  Word word = 0;
#pragma unroll
  for (unsigned i = 0; i < sizeof word; ++i) word |= i < bytes ? bits(from[i], 8 * i) : 0;
  return word;
}
template <class Word>
FARHEAP_OUTLINE void store_bytes(unsigned char* to, Word word, unsigned bytes) {
#pragma unroll
  for (unsigned i = 0; i < sizeof word; ++i) {
    if (i < bytes) to[i] = static_cast<unsigned char>(word >> 8 * i);
  }
}

/// One thread waits for a word whose header has come. If the job fails first, the result lacks the tag.
template <class Caller>
FARHEAP_OUTLINE TaggedWord await_word(const JobContext& context, const TaggedWord* slot, std::uint32_t tag) {
  TaggedWord word;
  await<Caller>(context, FARHEAP_FOREVER, [&] {
    word = load_tagged(slot);
    return has_tag(word, tag);
  });
  return word;
}

/// `T` is the element type of a reduction, `AnyType`, or `void` if the call does not reduce. Only the code
/// for `T` is made.
template <class T, class Caller>
class GpuOneShot {
 public:
  FARHEAP_INLINE GpuOneShot(Caller caller, const JobContext& context, const TeamTable& team,
                            const farheap_collective& arguments)
      : caller_(caller),
        context_(context),
        team_(team),
        call_{team, arguments},
        round_(caller, context, team),
        bytes_(static_cast<unsigned>(call_.bytes())),
        words_((bytes_ + 7) / 8) {
    // The slots may differ from call to call, because a word with the right tag can only be of this round.
    const bool fits = words_ * team.size <= GpuWorkspace::kWords / 2;
    const unsigned room =
        fits ? GpuWorkspace::kWords : team.memory.sizes.gpu_round_bytes() / sizeof(TaggedWord);
    slots_ = fits ? team.memory.gpu_workspace->words : reinterpret_cast<TaggedWord*>(team.memory.gpu_scratch);
    slots_ += round_.parity() * (room / 2);
  }

  /// The call is done if every rank has sent its data.
  FARHEAP_INLINE Opening run(const Signature& signature, unsigned traits) {
    send(round_.tag());
    Opening opening = round_.exchange(signature, traits | Traits::kSentData, 0, Fences::none);
    if (opening.status == Status::needs_host_round) {
      send(0);
      return opening;
    }
    if ((opening.traits & Traits::kSentData) != 0) {
      call_.reduces() ? reduce_blocks() : copy_blocks();
      opening.status = caller_.all(has_all_words_) ? Status::done : Status::failed;
    }
    round_.leave();
    caller_.sync();
    return opening;
  }

  // These are what `reduce_rows` needs.
  FARHEAP_INLINE TaggedWord load(unsigned word, int sender) const { return load_tagged(slot(sender) + word); }
  FARHEAP_INLINE std::uint64_t take(unsigned word, int sender, TaggedWord loaded) {
    if (!has_tag(loaded, round_.tag()))
      loaded = await_word<Caller>(context_, slot(sender) + word, round_.tag());
    has_all_words_ &= has_tag(loaded, round_.tag());
    return value_of(loaded);
  }
  FARHEAP_INLINE void store(unsigned word, std::uint64_t value) const {
    write(call_.destination(), word, value);
  }

  /// Reduces the blocks, if their elements are of the type `T`.
  template <class Element>
  FARHEAP_INLINE void operator()(Element /*any*/) {
    if constexpr (std::is_same_v<T, AnyType> || std::is_same_v<T, Element>) {
      const ReduceOp op = ReduceOp::of(call_.arguments, team_.size, team_.size, true, true);
      op.is_one_sum() ? sum_rows<Element, std::uint64_t>(op, words_, lanes(), *this)
                      : reduce_rows<Element, std::uint64_t, false>(op, words_, lanes(), *this);
    }
  }

 private:
  FARHEAP_INLINE Lanes lanes() const { return {caller_.lane(), caller_.lanes()}; }
  FARHEAP_INLINE TaggedWord* slot(int sender) const { return slots_ + sender * words_; }
  FARHEAP_INLINE bool is_whole(const void* block, unsigned word) const {
    return 8 * word + 8 <= bytes_ && reinterpret_cast<std::uintptr_t>(block) % 8 == 0;
  }
  FARHEAP_INLINE std::uint64_t read(const unsigned char* block, unsigned word) const {
    if (is_whole(block, word)) return reinterpret_cast<const std::uint64_t*>(block)[word];
    return load_bytes<std::uint64_t>(block + 8 * word, bytes_ - 8 * word);
  }
  FARHEAP_INLINE void write(unsigned char* block, unsigned word, std::uint64_t value) const {
    if (!is_whole(block, word)) return store_bytes(block + 8 * word, value, bytes_ - 8 * word);
    reinterpret_cast<std::uint64_t*>(block)[word] = value;
  }

  /// Sends this rank's blocks, to itself too. With a tag of 0, it takes them back.
  FARHEAP_INLINE void send(std::uint32_t tag) const {
    const RankRange receivers = call_.receivers();
    const auto receiver = [&](unsigned i) { return receivers.first + static_cast<int>(i / words_); };
    copy_each<2>(
        receivers.count * words_, lanes(),
        [&](unsigned i) { return read(call_.block_for(receiver(i)), i % words_); },
        [&](unsigned i, std::uint64_t value) {
          store_tagged(round_.on_rank(slot(team_.index) + i % words_, receiver(i)), value, tag);
        });
  }

  FARHEAP_INLINE void copy_blocks() {
    const RankRange senders = call_.senders();
    const TaggedWord* first = slot(senders.first);
    copy_each<2>(
        senders.count * words_, lanes(), [&](unsigned i) { return load_tagged(first + i); },
        [&](unsigned i, TaggedWord loaded) {
          const int sender = senders.first + static_cast<int>(i / words_);
          write(call_.block_from(sender), i % words_, take(i % words_, sender, loaded));
        });
  }

  FARHEAP_INLINE void reduce_blocks() {
    if (call_.senders().count == 0 || caller_.lane() >= words_) return;
    if constexpr (std::is_same_v<T, AnyType>) {
      with_element_type<GpuOneShot&>(call_.arguments.type, *this);
    } else if constexpr (!std::is_void_v<T>) {
      (*this)(T());
    }
  }

  Caller caller_;
  const JobContext& context_;
  const TeamTable& team_;
  Call call_;
  GpuRound<Caller> round_;
  unsigned bytes_;
  unsigned words_;
  TaggedWord* slots_;
  bool has_all_words_ = true;
};

}  // namespace farheap::impl
