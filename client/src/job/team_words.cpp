#include "client/src/job/team_words.hpp"

namespace farheap::client {

std::uint64_t TeamWords::update_at_first(std::uint64_t* word, impl::Operator op, std::uint64_t operand,
                                         std::uint64_t expected, const std::string& activity) const {
  state_.check_joined();
  const impl::Atomic atomic{op, sizeof *word, word, operand, expected};
  std::uint64_t old = 0;
  impl::fence_system();  // these two pair with each other on different ranks
  const bool is_applied = impl::apply(state_.caller(), state_.context(), atomic, ranks_.front(), &old, true);
  impl::fence_system();
  if (!is_applied) state_.throw_failure(activity);
  return old;
}

void TeamWords::set_on_all(std::uint64_t* word, std::uint64_t value, const std::string& activity) const {
  for (const int rank : ranks_) {
    if (!impl::put_word(state_.caller(), state_.context(), word, value, rank)) state_.throw_failure(activity);
  }
}

}  // namespace farheap::client
