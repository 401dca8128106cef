#include "client/src/rma/watch_text.hpp"

#include <array>

#include "common/text.hpp"
#include "farheap/impl/collectives/accumulator.hpp"
#include "farheap/types/compare.hpp"

namespace farheap::client {
namespace {

template <class Word>
std::string describe_unmet_as(const farheap_watch& watch) {
  constexpr std::array kComparisons{"==", "!=", ">", ">=", "<", "<="};
  const auto* words = static_cast<const volatile Word*>(watch.words);
  const auto* values = static_cast<const Word*>(watch.values);
  std::string all = cat("for ", watch.need == FARHEAP_ALL ? "all" : "any", " of ", watch.count, " words");
  for (std::size_t index = 0; index < watch.count; ++index) {
    const Word seen = words[index];
    const Word wanted = values != nullptr ? values[index] : static_cast<Word>(watch.value);
    const bool is_skipped = watch.skip != nullptr && watch.skip[index] != 0;
    if (is_skipped || holds(static_cast<Compare>(watch.compare), seen, wanted)) continue;
    const std::string gap = cat(" at ", seen, " to be ", kComparisons.at(watch.compare), ' ', wanted);
    return watch.count == 1 ? "for a word" + gap : cat(all, ", such as word ", index, gap);
  }
  return all;
}

}  // namespace

std::string describe_unmet(const farheap_watch& watch) {
  std::string text;
  impl::with_element_type(watch.type, [&]<class Word>(Word /*any*/) {
    if constexpr (std::is_integral_v<Word>) text = describe_unmet_as<Word>(watch);
  });
  return text;
}

}  // namespace farheap::client
