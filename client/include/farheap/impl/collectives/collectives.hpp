// The collectives, written once for every kind of caller. schedule.hpp lays them out.
//
// Data is pulled: between two barriers every source is ready and stays so, and a destination can be any
// memory. An all-reduce's is symmetric, so its results are pushed as they are made.
#pragma once

#include "farheap/impl/collectives/folding.hpp"
#include "farheap/impl/collectives/meeting.hpp"
#include "farheap/impl/collectives/schedule.hpp"

namespace farheap::impl {

/// One group's part in a collective. It takes share `share` of `shares` of each phase. `T` is as for
/// `fold_into`.
template <class T, class Caller>
struct Participant : Schedule {
  Caller caller;
  const JobContext& context;
  unsigned share = 0;
  unsigned shares = 1;

  /// Meets the others, and does all of a call that has no phases. Only one group does this. Ranks
  /// compare `named` in place of the call's own signature, unless it is null.
  FARHEAP_OUTLINE Met open(const Signature* named = nullptr) const {
    const Signature mine = named != nullptr ? *named : signature(context);
    const bool is_content = mine.complaint == Signature::content;
    if (is_content && goes_by_mail()) return reduce_by_mail(mine);
    const bool mails = is_content && is(FARHEAP_ALL_TO_ALL_UNEVEN);
    if (mails && !mail_counts()) return Met::failed;
    if ((mails || is(FARHEAP_BARRIER)) && !quiet_for_barrier(caller, context, team)) return Met::failed;
    return agree(caller, context, team, mine);
  }

  FARHEAP_OUTLINE bool work(std::uint64_t phase) const {
    if (is(FARHEAP_ALL_TO_ALL_UNEVEN)) return pull_uneven() && quiet(caller, context);
    if (!reduces()) return pull_evenly() && quiet(caller, context);
    if (team.nodes == 1) return reduce_on_node() && quiet(caller, context);
    // The new round comes first, so that it travels while the last is reduced.
    return (phase == rounds() || start_round(phase)) && (phase == 0 || finish_round(phase - 1)) &&
           quiet(caller, context);
  }

  /// Follows each phase, once all groups have done it. Only one group does this.
  FARHEAP_OUTLINE Met close() const {
    Signature mine = bare_signature();
    if (is(FARHEAP_ALL_TO_ALL_UNEVEN) && caller.lane() == 0) {
      mine.count = load_relaxed(&team.meeting->overflow);
      if (mine.count != 0) mine = {mine.pattern, 0, 0, Signature::overflow, 0, 0, mine.count, 0, bytes()};
    }
    return agree(caller, context, team, mine);
  }

  FARHEAP_INLINE Met run(const Signature* named = nullptr) const {
    Met met = open(named);
    for (std::uint64_t phase = 0; met == Met::agreed && phase < phases(); ++phase)
      met = work(phase) ? close() : Met::failed;
    return met;
  }

  FARHEAP_INLINE unsigned char* to() const { return static_cast<unsigned char*>(call.to); }
  FARHEAP_INLINE const unsigned char* from() const { return static_cast<const unsigned char*>(call.from); }
  FARHEAP_INLINE Span my_share(std::uint64_t size) const { return Span{0, size}.part(share, shares); }
  /// Ranks start with different peers, so that they do not all crowd one.
  FARHEAP_INLINE int peer(int turn) const { return (team.index + turn) % team.size; }

  FARHEAP_OUTLINE bool pull(unsigned char* local, const unsigned char* remote, Span span, int rank) const {
    if (span.bytes == 0 || (local == remote && rank == context.rank)) return true;
    return get(caller.with_local(context, local), context,
               {local + span.start, remote + span.start, span.bytes, rank, false});
  }
  FARHEAP_OUTLINE bool push(unsigned char* remote, const unsigned char* local, Span span, int rank,
                            Atomic signal = {}) const {
    if (span.bytes == 0) return true;
    return put(caller.with_local(context, local), context,
               {remote + span.start, local + span.start, span.bytes, rank, false}, signal);
  }

  FARHEAP_INLINE bool pull_evenly() const {
    if (is(FARHEAP_BROADCAST)) return pull(to(), from(), my_share(bytes()), team.ranks[call.root]);
    for (int turn = 0; turn < team.size; ++turn) {
      const int index = peer(turn);
      const unsigned char* source = is(FARHEAP_ALL_TO_ALL) ? from() + team.index * bytes() : from();
      if (gathers_in_place()) source = to() + index * bytes();
      if (!pull(to() + index * bytes(), source, my_share(bytes()), team.ranks[index])) return false;
    }
    return true;
  }

  /// Tells each rank where its block is in our source.
  FARHEAP_INLINE bool mail_counts() const {
    caller.sync();
    return on_leader(caller, [&] {
      Span* letter = reinterpret_cast<Span*>(team.mailbox(next_barrier(caller.solo(), team))) + team.index;
      Span sent{0, 0};
      for (int index = 0; index < team.size; ++index) {
        sent = {sent.start + sent.bytes, call.sent_counts[index] * call.element_bytes};
        if (!put_word(caller.solo(), context, &letter->start, sent.start, team.ranks[index]) ||
            !put_word(caller.solo(), context, &letter->bytes, sent.bytes, team.ranks[index])) {
          return false;
        }
      }
      return true;
    });
  }

  FARHEAP_INLINE bool pull_uneven() const {
    const Span* letters = reinterpret_cast<const Span*>(team.mailbox(next_barrier(caller, team) - 1));
    const bool keeps_books = share == 0 && caller.lane() == 0;
    std::uint64_t filled = 0;
    for (int index = 0; index < team.size; ++index) {
      const Span sent = letters[index];
      if (keeps_books) call.received_counts[index] = sent.bytes / call.element_bytes;
      const bool fits = filled + sent.bytes <= bytes();
      if (fits && sent.bytes > 0 &&
          !pull(to() + filled, from() + sent.start, my_share(sent.bytes), team.ranks[index]))
        return false;
      filled += sent.bytes;
    }
    if (keeps_books) store_relaxed(&team.meeting->overflow, filled > bytes() ? filled : 0);
    return true;
  }

  /// The barrier vouches for the letters of this node's ranks. The others travel while it goes on.
  FARHEAP_INLINE Met reduce_by_mail(const Signature& mine) const {
    const std::uint64_t barrier = next_barrier(caller, team);
    if (!mail_operands(barrier)) return Met::failed;
    if (const Met met = agree(caller, context, team, mine, barrier); met != Met::agreed) return met;
    const Fold letters{to(), 0, team.size, team.mailbox(barrier), nullptr, letter_bytes(), team.node_starts};
    return (team.nodes == 1 || await_far_mail(barrier)) && reduce(letters, {0, bytes()}) ? Met::agreed
                                                                                         : Met::failed;
  }

  FARHEAP_INLINE bool mail_operands(std::uint64_t barrier) const {
    unsigned char* letter = team.mailbox(barrier) + team.letter_index() * letter_bytes();
    const Atomic postmark{Operator::set, 8, team.postmarks(barrier) + team.index, barrier, 0};
    for (int turn = 1; turn <= team.size; ++turn) {
      const int rank = team.ranks[peer(turn)];
      if (!push(letter, from(), {0, bytes()}, rank, is_on_node(context, rank) ? Atomic{} : postmark))
        return false;
    }
    return true;
  }

  /// Also until the daemon has read the source, if that was left to it.
  FARHEAP_INLINE bool await_far_mail(std::uint64_t barrier) const {
    bool has_come = true;
    for (auto index = static_cast<int>(caller.lane()); has_come && index < team.size;
         index += static_cast<int>(caller.lanes())) {
      has_come =
          is_on_node(context, team.ranks[index]) || await_postmark<Caller>(context, team, barrier, index);
    }
    return caller.all(has_come) &&
           (!is_left_to_daemon(caller, locate(context, from(), 1), bytes()) || quiet(caller, context));
  }

  FARHEAP_INLINE unsigned char* result() const {
    return is(FARHEAP_ALL_REDUCE) ? to() + block(team.index).start : to();
  }
  FARHEAP_INLINE Fold across_neighbours(unsigned char* into, std::uint64_t start) const {
    return {into, 0, team.neighbour_count(), from() + start, team.neighbours, 0, nullptr};
  }
  FARHEAP_INLINE unsigned char* inbox(std::uint64_t round, int node) const {
    return team.scratch() + (round % 2 * team.nodes + node) * slot_bytes();
  }

  FARHEAP_INLINE bool reduce_on_node() const {
    const Span mine = block(team.index);
    Fold fold = across_neighbours(result(), mine.start);
    fold.is_for_all = is(FARHEAP_ALL_REDUCE) && reaches_all(from(), fold) && reaches_all(to(), fold);
    return reduce(fold, my_share(mine.bytes)) && (fold.is_for_all || spread(result(), my_share(mine.bytes)));
  }

  FARHEAP_INLINE bool spread(unsigned char* results, Span span) const {
    if (!is(FARHEAP_ALL_REDUCE)) return true;
    for (int turn = 1; turn < team.size; ++turn) {
      if (!push(results, results, span, team.ranks[peer(turn)])) return false;
    }
    return true;
  }

  /// A node's ranks deal out the blocks. Each reduces its own over the node, and sends the results to their
  /// owners.
  FARHEAP_INLINE bool start_round(std::uint64_t round) const {
    for (int index = team.neighbour_index; index < team.size; index += team.neighbour_count()) {
      const Span piece = block(index).window(round * slot_bytes(), slot_bytes());
      const unsigned char* partial = from() + piece.start;
      if (team.neighbour_count() > 1) {
        unsigned char* outbox = team.scratch() + (2 * team.nodes + index) * slot_bytes();
        if (!reduce(across_neighbours(outbox, piece.start), my_share(piece.bytes))) return false;
        partial = outbox;
      }
      if (!push(inbox(round, team.node), partial, my_share(piece.bytes), team.ranks[index])) return false;
    }
    return true;
  }

  FARHEAP_INLINE bool finish_round(std::uint64_t round) const {
    const Span piece = Span{0, block(team.index).bytes}.window(round * slot_bytes(), slot_bytes());
    return reduce({result() + piece.start, 0, team.nodes, inbox(round, 0), nullptr, slot_bytes(), nullptr},
                  my_share(piece.bytes)) &&
           spread(result() + piece.start, my_share(piece.bytes));
  }

  /// Whether the caller can load and store every twin of `place` that the fold's ranks have.
  FARHEAP_INLINE bool reaches_all(const void* place, const Fold& fold) const {
    for (int i = 0; fold.ranks != nullptr && i < fold.operands; ++i) {
      if (mapped(context, locate(context, place, 1), fold.ranks[i]) == nullptr) return false;
    }
    return caller.can_touch(context, place);
  }

  /// Reduces the bytes in `span`. What the caller cannot load or store passes through its part of the fetch
  /// area.
  FARHEAP_OUTLINE bool reduce(const Fold& whole, Span span) const {
    if (span.bytes == 0) return true;
    const bool loads = reaches_all(whole.from, whole);
    const bool stores = caller.can_touch(context, whole.to);
    const Span area = Span{0, TeamTable::kFetchBytes}.part(share, shares);
    const std::uint64_t step =
        loads && stores ? span.bytes : area.bytes / (loads ? 1 : whole.operands + 1) / 16 * 16;
    unsigned char* spare = team.fetch_area() + area.start;

    for (std::uint64_t done = 0; done < span.bytes; done += step) {
      const Span piece = span.window(done, step);
      Fold fold = whole;
      fold.bytes = piece.bytes;
      fold.from += piece.start;
      fold.to = stores ? whole.to + piece.start : spare;
      if (!loads) {
        for (int i = 0; i < whole.operands; ++i) {
          if (!pull(spare + (i + 1) * step, fold.from, {0, piece.bytes}, whole.ranks[i])) return false;
        }
        if (!quiet(caller, context)) return false;
        fold = {fold.to, fold.bytes, whole.operands, spare + step, nullptr, step, nullptr};
      }
      fold_into<T>(caller, context, fold, call.type, operation());
      if (!stores && !pull(whole.to + piece.start, spare, {0, piece.bytes}, context.rank)) return false;
    }
    return true;
  }
};

template <class T, class Caller>
FARHEAP_INLINE Met run_collective(Caller caller, const JobContext& context, const TeamTable& team,
                                  const farheap_collective& call) {
  return Participant<T, Caller>{{team, call}, caller, context}.run();
}

}  // namespace farheap::impl
