// Loads UCX or libfabric at run time, so that a site can choose its own build and a node needs only one of
// them.
#pragma once

#include <initializer_list>
#include <string>

namespace farheap {

/// A loaded library. It is never closed, because these libraries leave threads and hooks behind.
class SharedLibrary {
 public:
  /// Loads the library, or throws an error that names the daemon's `setting`. `where` is that setting's
  /// value: the library's file, its directory or its prefix. If `where` is empty, the system's `soname` is
  /// loaded. `siblings` are libraries from the same directory that must be loaded first, in order.
  SharedLibrary(const char* soname, const std::string& where, const char* setting,
                std::initializer_list<const char*> siblings = {});

  /// Returns the function of that name. Throws if the library has none.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(find_symbol(name));
  }
  const std::string& path() const { return path_; }

 private:
  void* find_symbol(const char* name) const;

  void* handle_;
  std::string path_;
};

}  // namespace farheap
