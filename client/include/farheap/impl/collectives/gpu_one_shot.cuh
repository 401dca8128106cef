// The one-shot algorithm through GPU memory. The data travels as `TaggedWord`s beside the headers of a
// `GpuRound`, so it needs no fence.
#pragma once

#include "farheap/impl/collectives/gpu_round.cuh"

namespace farheap::impl {

/// Stands for an element type that is known only at run time.
struct AnyType {};

/// The words that a group receives: `count` from each of `senders` ranks, whose slots are `pitch` apart.
struct InboundWords {
  const TaggedWord* first;
  unsigned count;
  unsigned pitch;
  int senders;
};

/// The threads of a group wait for words whose headers have come. Returns false if the job fails first.
template <class Caller>
FARHEAP_OUTLINE bool await_words(const JobContext& context, InboundWords words, std::uint32_t tag) {
  FARHEAP_ROLLED
  for (unsigned i = Caller::lane(); i < words.count * words.senders; i += Caller::lanes()) {
    const TaggedWord* word = words.first + i / words.count * words.pitch + i % words.count;
    const auto has_come = [&] { return has_tag(load_tagged(word), tag); };
    if (await<Caller>(context, FARHEAP_FOREVER, has_come) != WaitResult::ready) return false;
  }
  return true;
}

/// The rows for `reduce_rows`.
struct TaggedRows {
  InboundWords words;
  std::uint32_t tag;
  unsigned char* result;
  unsigned bytes;
  bool has_all_words = true;

  FARHEAP_INLINE TaggedWord load(unsigned word, int sender) const {
    return load_tagged(words.first + (sender * words.pitch + word));
  }
  FARHEAP_INLINE std::uint64_t take(unsigned /*word*/, int /*sender*/, TaggedWord loaded) {
    has_all_words &= has_tag(loaded, tag);
    return value_of(loaded);
  }
  FARHEAP_INLINE void store(unsigned word, std::uint64_t value) const {
    with_words(result, bytes, StoreWord{word, value});
  }
};

/// `T` is the element type of a reduction, `AnyType`, or `void` if the call does not reduce. Only the code
/// for `T` is made.
template <class T, class Caller>
class GpuOneShot {
 public:
  FARHEAP_INLINE GpuOneShot(const Participant<Caller>& self, const GpuRound<Caller>& round)
      : self_(self),
        call_(self.call()),
        round_(round),
        bytes_(static_cast<unsigned>(call_.bytes())),
        pitch_(words()) {
    // The slots may differ from call to call, because a word with the right tag can only be of this round.
    const TeamMemory& memory = self.team.memory;
    const bool fits = pitch_ * self.team.size <= GpuWorkspace::kWords / 2;
    const unsigned room = fits ? GpuWorkspace::kWords : memory.sizes.gpu_round_bytes() / sizeof(TaggedWord);
    slots_ = fits ? memory.gpu_workspace->words : reinterpret_cast<TaggedWord*>(memory.gpu_scratch);
    slots_ += round_.parity() * (room / 2);
    if (round.share().count > 1) keep_to(round.share());
  }

  /// The call is done if every rank has sent its data. It synchronises the group, and does not leave the
  /// round.
  FARHEAP_INLINE Opening run(const Signature& signature, unsigned traits) {
    send(round_.tag());
    Opening opening = round_.exchange(signature, traits | Traits::kSentData, 0, Fences::none);
    if (opening.status == Status::needs_host_round) {
      send(0);
      self_.caller.sync();
    }
    if ((opening.traits & Traits::kSentData) != 0) opening.status = receive();
    return opening;
  }

  /// Reduces the blocks, if their elements are of the type `T`.
  template <class Element>
  FARHEAP_INLINE void operator()(Element /*any*/) {
    if constexpr (std::is_same_v<T, AnyType> || std::is_same_v<T, Element>) {
      const ReduceOp op = self_.reduce_op(self_.team.size, true, true);
      TaggedRows rows{inbound(), round_.tag(), call_.destination() + start_, bytes_};
      op.is_one_sum() ? sum_rows<Element, std::uint64_t>(op, words(), lanes(), rows)
                      : reduce_rows<Element, std::uint64_t, false>(op, words(), lanes(), rows);
      has_all_words_ = rows.has_all_words;
    }
  }

 private:
  /// A group moves the same part of every block, so that a call in place reads each word before it writes it.
  FARHEAP_INLINE void keep_to(Share share) {
    constexpr unsigned kLineBytes = 128;
    const unsigned each = ((bytes_ - 1) / (share.count * kLineBytes) + 1) * kLineBytes;
    start_ = share.index * each;
    bytes_ = start_ < bytes_ ? min(each, bytes_ - start_) : 0;
    slots_ += start_ / 8;
  }

  FARHEAP_INLINE Lanes lanes() const { return {self_.caller.lane(), self_.caller.lanes()}; }
  FARHEAP_INLINE unsigned words() const { return (bytes_ + 7) / 8; }
  FARHEAP_INLINE TaggedWord* slot(int sender) const { return slots_ + sender * pitch_; }
  FARHEAP_INLINE InboundWords inbound() const {
    return {slot(call_.senders().first), words(), pitch_, call_.senders().count};
  }

  /// Calls `work(index, lanes)` for each of the ranks, in the threads that have words of that rank's block.
  template <class Work>
  FARHEAP_INLINE void for_each(RankRange ranks, Work work) const {
    const Partition partition = Partition::of(lanes(), ranks.count);
    if (partition.lanes.lane >= words()) return;
    FARHEAP_ROLLED
    for (int i = partition.first; i < ranks.count; i += partition.parts)
      work(ranks.first + i, partition.lanes);
  }

  /// Sends this rank's blocks, to itself too. With a tag of 0, it takes them back.
  FARHEAP_INLINE void send(std::uint32_t tag) const {
    for_each(call_.receivers(), [&](int receiver, Lanes own) {
      TaggedWord* to = round_.on_rank(slot(self_.team.index), receiver);
      const unsigned char* from = call_.block_for(receiver) + start_;
      with_words(from, bytes_, SendWords{to, tag, own});
    });
  }

  /// The words have nearly always come with their headers, so it first tries without waiting. It reads only
  /// the slots, so a second try mends what the first has stored.
  FARHEAP_INLINE Status receive() {
    do {
      has_all_words_ = true;
      call_.reduces() ? reduce_blocks() : copy_blocks();
      if (self_.caller.all(has_all_words_)) return Status::done;
    } while (self_.caller.all(await_words<Caller>(self_.context, inbound(), round_.tag())));
    return Status::failed;
  }

  FARHEAP_INLINE void copy_blocks() {
    for_each(call_.senders(), [&](int sender, Lanes own) {
      unsigned char* to = call_.block_from(sender) + start_;
      has_all_words_ &= with_words(to, bytes_, ReceiveWords{slot(sender), round_.tag(), own});
    });
  }

  FARHEAP_INLINE void reduce_blocks() {
    if (call_.senders().count == 0 || self_.caller.lane() >= words()) return;
    if constexpr (std::is_same_v<T, AnyType>) {
      with_element_type<GpuOneShot&>(call_.arguments.type, *this);
    } else if constexpr (!std::is_void_v<T>) {
      (*this)(T());
    }
  }

  const Participant<Caller>& self_;
  Call call_;
  GpuRound<Caller> round_;
  unsigned start_ = 0;  // of the part of each block that this group moves
  unsigned bytes_;      // of that part
  unsigned pitch_;      // the words of a whole block
  TaggedWord* slots_;
  bool has_all_words_ = true;
};

}  // namespace farheap::impl
