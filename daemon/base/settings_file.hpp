// Reads a TOML settings file as a flat list of keys and values.
#pragma once

#include <string>
#include <vector>

namespace farheap::daemon {

/// One setting in the file.
struct FileEntry {
  std::string key;
  std::string value;
  std::string origin;  ///< the file and the line, for messages
};

/// Returns every entry except `version`, which names the file's format. It throws if the file cannot be read,
/// is not flat TOML, or has an unknown version.
std::vector<FileEntry> read_settings_file(const std::string& path);

}  // namespace farheap::daemon
