#include "client/src/memory/mapped_file.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <utility>

namespace farheap::client {
namespace {

/// The argument of the kernel's PROCMAP_QUERY, which older headers lack.
struct MappingQuery {
  static constexpr std::uint64_t kWritable = 2;
  static constexpr std::uint64_t kShared = 8;

  std::uint64_t size = sizeof(MappingQuery);
  std::uint64_t query_flags = 0;
  std::uint64_t address = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t flags = 0;
  std::uint64_t page_size = 0;
  std::uint64_t file_offset = 0;
  std::uint64_t inode = 0;
  std::uint32_t major = 0;
  std::uint32_t minor = 0;
  std::array<std::uint64_t, 3> names = {};  // none is asked for
};
static_assert(sizeof(MappingQuery) == 104);

constexpr const char* kMappings = "/proc/self/maps";

std::optional<MappedRange> read_mappings_until(std::uintptr_t address) {
  std::ifstream maps(kMappings);
  for (std::string line; std::getline(maps, line);) {
    MappedRange range{};
    std::uint64_t inode = 0;
    std::array<char, 5> mode{};
    unsigned major = 0;
    unsigned minor = 0;
    const int fields =
        std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64, &range.start,
                    &range.end, mode.data(), &range.file_offset, &major, &minor, &inode);
    if (fields != 7 || address < range.start || address >= range.end) continue;
    range.device = makedev(major, minor);
    range.inode = inode;
    range.is_writable = mode[1] == 'w';
    range.is_shared = mode[3] == 's';
    return range;
  }
  return std::nullopt;
}

/// Identifies a file by its device and its inode.
using FileId = std::pair<dev_t, ino_t>;

/// Returns nothing if `descriptor` is not open.
std::optional<FileId> file_id_of(int descriptor) {
  struct stat status {};
  if (descriptor < 0 || fstat(descriptor, &status) != 0) return std::nullopt;
  return FileId{status.st_dev, status.st_ino};
}

/// Returns the number that the next file to be opened would get, by opening one and closing it again.
int lowest_free_descriptor() {
  const Descriptor probe(open("/", O_PATH | O_CLOEXEC));
  return probe.get();
}

/// Tests the few descriptors on either side of `centre`, nearest first.
std::optional<int> search_around(int centre, const FileId& file) {
  constexpr int kRadius = 8;
  for (int distance = 0; distance <= kRadius; ++distance) {
    if (file_id_of(centre + distance) == file) return centre + distance;
    if (file_id_of(centre - distance) == file) return centre - distance;
  }
  return std::nullopt;
}

/// Finds an open descriptor of a file.
///
/// Linux has no call for that. The only sure way is to scan all descriptors, which is too slow to do for each
/// of many registrations. So the finder scans only when these cheap guesses have failed:
///
/// 1. The file still has the descriptor that it had in the last scan.
/// 2. Its descriptor is near the one that was found last, as when a program opens many files and then
///    registers them in turn.
/// 3. Its descriptor is near the lowest free one, as when the program has just opened the file.
class DescriptorFinder {
 public:
  /// Returns nothing if the process does not have the file open.
  std::optional<int> find(const FileId& file) {
    std::optional<int> found = look_up_in_last_scan(file);
    if (!found) found = search_around(last_found_, file);
    if (!found) found = search_around(lowest_free_descriptor(), file);
    if (!found) {
      scan_all_descriptors();
      found = look_up_in_last_scan(file);
    }
    if (found) last_found_ = *found;
    return found;
  }

 private:
  std::optional<int> look_up_in_last_scan(const FileId& file) const {
    const auto entry = last_scan_.find(file);
    if (entry == last_scan_.end()) return std::nullopt;
    const int descriptor = entry->second;
    if (file_id_of(descriptor) != file) return std::nullopt;  // it has been closed or reused since the scan
    return descriptor;
  }

  void scan_all_descriptors() {
    last_scan_.clear();
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      const int descriptor = std::stoi(entry.path().filename());
      if (const std::optional<FileId> file = file_id_of(descriptor)) last_scan_.emplace(*file, descriptor);
    }
  }

  std::map<FileId, int> last_scan_;
  int last_found_ = 0;
};

}  // namespace

std::optional<MappedRange> find_mapping(std::uintptr_t address) {
  const auto maps =
      Descriptor::checked(open(kMappings, O_RDONLY | O_CLOEXEC), "look up this process's memory");
  MappingQuery query{.address = address};
  if (ioctl(maps.get(), _IOWR('f', 17, MappingQuery), &query) != 0) {
    if (errno == ENOENT) return std::nullopt;
    return read_mappings_until(address);  // the kernel is too old for the query
  }
  return MappedRange{.start = query.start,
                     .end = query.end,
                     .file_offset = query.file_offset,
                     .device = makedev(query.major, query.minor),
                     .inode = query.inode,
                     .is_writable = (query.flags & MappingQuery::kWritable) != 0,
                     .is_shared = (query.flags & MappingQuery::kShared) != 0};
}

Descriptor reopen_file(const MappedRange& mapping) {
  thread_local DescriptorFinder finder;
  const std::optional<int> descriptor = finder.find({mapping.device, mapping.inode});
  if (!descriptor) return {};
  return Descriptor::checked(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0), "share a file");
}

}  // namespace farheap::client
