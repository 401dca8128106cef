// What `farheap regions save` writes. A regular file takes the place of what was at its path only once it is
// whole. A pipe, a device and a descriptor that the process was given are written as they are.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "common/descriptor.hpp"

namespace farheap::cli {

/// The name of a temporary file, which is removed however the process ends. Only one may live at a time.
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

class RegionDestination {
 public:
  /// "-" is standard output.
  explicit RegionDestination(const std::string& path);

  void append(const std::byte* data, std::size_t bytes);
  void finish();
  const std::string& description() const { return description_; }

 private:
  std::string description_;
  std::string action_;
  std::filesystem::path path_;
  std::optional<DraftName> draft_;
  Descriptor file_;
};

}  // namespace farheap::cli
