// Reads a TOML settings file as plain keys and values. A `version` key, if there is one, names its format.
#pragma once

#include <string>
#include <vector>

namespace farheap::daemon {

struct FileEntry {
  std::string key;
  std::string value;
  std::string origin;  ///< the file and the line, for messages
};

std::vector<FileEntry> read_settings_file(const std::string& path);

}  // namespace farheap::daemon
