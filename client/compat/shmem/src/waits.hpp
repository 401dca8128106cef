// The routines that wait on a PE's own words, or test them.
#pragma once

#include <optional>

#include "client/compat/shmem/src/handles.hpp"
#include "farheap/words.hpp"

namespace farheap::shmem {

/// Converts one of SHMEM_CMP_*, and throws for any other value.
Compare compare_for(int cmp);
/// Waits for the watch's condition. Returns how many words meet it, or nothing after the timeout. The watch
/// may point to the program's static variables.
std::optional<std::size_t> wait_for_words(farheap_watch watch, std::uint64_t timeout_ns);
/// Returns the index of a word that meets the condition, or `SIZE_MAX`. Repeated calls eventually return
/// every such word.
std::size_t wait_for_any_word(const farheap_watch& watch, std::size_t word_bytes, std::uint64_t timeout_ns);

/// Builds a watch. `value` is one value for all the words, or a pointer to one value for each word.
template <class T, class Value>
Watch watching(farheap_need need, T* words, std::size_t count, const int* skip, int cmp, Value value) {
  if constexpr (std::is_pointer_v<Value>) {
    return watching(need, words, count, skip, cmp, T{}).against(value);
  } else {
    return Watch(need, words, count, compare_for(cmp), value).skipping(skip);
  }
}

template <std::uint64_t kTimeout>
inline constexpr auto kAll = [](auto* words, std::size_t count, const int* skip, int cmp, auto value) {
  return wait_for_words(watching(FARHEAP_ALL, words, count, skip, cmp, value), kTimeout) ? 1 : 0;
};
template <std::uint64_t kTimeout>
inline constexpr auto kAny = [](auto* words, std::size_t count, const int* skip, int cmp, auto value) {
  return wait_for_any_word(watching(FARHEAP_ANY, words, count, skip, cmp, value), sizeof *words, kTimeout);
};
template <std::uint64_t kTimeout>
inline constexpr auto kSome = [](auto* words, std::size_t count, std::size_t* indices, const int* skip,
                                 int cmp, auto value) {
  return wait_for_words(watching(FARHEAP_SOME, words, count, skip, cmp, value).indices_to(indices), kTimeout)
      .value_or(0);
};

namespace routines {

inline constexpr auto wait_until_all = kAll<FARHEAP_FOREVER>;
inline constexpr auto wait_until_any = kAny<FARHEAP_FOREVER>;
inline constexpr auto wait_until_some = kSome<FARHEAP_FOREVER>;
inline constexpr auto wait_until_all_vector = wait_until_all;
inline constexpr auto wait_until_any_vector = wait_until_any;
inline constexpr auto wait_until_some_vector = wait_until_some;

inline constexpr auto test_all = kAll<0>;
inline constexpr auto test_any = kAny<0>;
inline constexpr auto test_some = kSome<0>;
inline constexpr auto test_all_vector = test_all;
inline constexpr auto test_any_vector = test_any;
inline constexpr auto test_some_vector = test_some;

template <class T>
void wait_until(T* word, int cmp, T value) {
  wait_until_all(word, 1, nullptr, cmp, value);
}
template <class T>
int test(T* word, int cmp, T value) {
  return test_all(word, 1, nullptr, cmp, value);
}
template <class T>
void wait(T* word, T value) {
  wait_until(word, SHMEM_CMP_NE, value);
}

std::uint64_t signal_fetch(const std::uint64_t* word);
std::uint64_t signal_wait_until(std::uint64_t* word, int cmp, std::uint64_t value);

}  // namespace routines
}  // namespace farheap::shmem
