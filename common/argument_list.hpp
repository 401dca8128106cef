// Strings in the form that `execve` and `posix_spawn` take for arguments and variables.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace farheap {

/// Owns the strings and the array of pointers to them.
class ArgumentList {
 public:
  explicit ArgumentList(std::vector<std::string> words) : words_(std::move(words)) {
    for (std::string& word : words_) pointers_.push_back(word.data());
    pointers_.push_back(nullptr);
  }
  ArgumentList(const ArgumentList&) = delete;
  ArgumentList& operator=(const ArgumentList&) = delete;

  /// The array ends with a null pointer.
  char* const* get() const { return pointers_.data(); }

 private:
  std::vector<std::string> words_;
  std::vector<char*> pointers_;
};

}  // namespace farheap
