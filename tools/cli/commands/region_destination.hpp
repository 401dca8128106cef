// The file, pipe or device that `farheap regions save` writes to.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "common/descriptor.hpp"

namespace farheap::cli {

/// The name of a temporary file, which is removed however the process ends. Only one may exist at a time.
class DraftName {
 public:
  explicit DraftName(const std::filesystem::path& directory);
  DraftName(const DraftName&) = delete;
  DraftName& operator=(const DraftName&) = delete;
  ~DraftName();

  const char* c_str() const { return path_.c_str(); }

 private:
  std::string path_;
  pid_t remover_ = -1;
  Descriptor pipe_to_remover_;
};

/// A regular file is written under a temporary name, and replaces the file at its path only when it is
/// complete. A pipe, a device or a descriptor that the process inherited is written directly.
class RegionDestination {
 public:
  /// Opens the destination. The path "-" means standard output.
  explicit RegionDestination(const std::string& path);

  /// Writes all the bytes, or throws.
  void append(const std::byte* data, std::size_t bytes);
  /// Flushes a regular file to disk and moves it into place. Without this call, the file is discarded.
  void finish();
  /// The destination's name for messages.
  const std::string& description() const { return description_; }

 private:
  std::string description_;
  std::string action_;
  std::filesystem::path path_;
  std::optional<DraftName> draft_;
  Descriptor file_;
};

}  // namespace farheap::cli
