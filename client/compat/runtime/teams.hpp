// The teams that a program refers to by number. Each rank numbers its own teams, and the world is 0.
#pragma once

#include <array>
#include <initializer_list>
#include <mutex>
#include <string_view>
#include <utility>

#include "common/failure.hpp"
#include "farheap/collectives.hpp"

namespace farheap::compat {

/// Throws the library's last error unless `status` is success.
inline void must(farheap_status status) {
  if (status != FARHEAP_OK) throw Failure(static_cast<Code>(status), farheap_last_error());
}

/// Runs a collective on the calling thread, and throws if it fails.
inline void run(farheap_team* team, const farheap_collective& collective) {
  must(farheap_run(team, &collective));
}

/// Maps numbers to teams. Any thread may use it.
class Teams {
 public:
  static constexpr int kLimit = 1024;
  static constexpr int kNone = -1;

  explicit Teams(farheap_team* world) { predefine(world); }

  /// Gives the next number to a team that the program cannot destroy.
  void predefine(farheap_team* team) { predefined_ = add(team, 0) + 1; }
  /// Gives a predefined number to another team. The old team stays, since queued work may use it.
  void redefine(int number, farheap_team* team) { slots_.at(number).team = team; }

  /// Returns the team, or null if no team has that number.
  farheap_team* find(int number) const {
    return number >= 0 && number < kLimit ? slots_[number].team : nullptr;
  }
  /// Returns the team, and throws if no team has that number.
  farheap_team* at(int number) const;
  /// How many contexts the program said that it would make. Nothing depends on it.
  int contexts(int number) const { return find(number) != nullptr ? slots_[number].contexts : 0; }

  /// A team that a split is to create.
  struct Child {
    int contexts;
    int number = kNone;  ///< It stays `kNone` on a rank that is left out.
  };
  /// Splits `parent` and numbers the new team. If the arguments are bad or any rank has no free number, every
  /// rank logs the reason and returns false.
  bool split_strided(std::string_view call, int parent, int start, int stride, int size, Child& child);
  /// Splits `parent` into rows and columns. It fails in the same way as `split_strided`.
  bool split_2d(std::string_view call, int parent, int width, Child& row, Child& column);
  /// Releases the team and frees its number. It ignores `kNone`, and throws for a predefined team.
  void destroy(int number);

 private:
  struct Slot {
    farheap_team* team = nullptr;
    int contexts = 0;
  };

  /// `kNone` if the team is null or no number is free.
  int add(farheap_team* team, int contexts);
  void remove(int number);
  /// Collective over `parent`: numbers the teams of a split on all of its ranks, or releases them on all.
  bool finish_split(std::string_view call, farheap_team* parent, farheap_status status,
                    std::initializer_list<std::pair<farheap_team*, Child*>> children);

  std::mutex mutex_;  // for changes; a slot that is in use does not change
  std::array<Slot, kLimit> slots_;
  int predefined_ = 0;
};

}  // namespace farheap::compat
