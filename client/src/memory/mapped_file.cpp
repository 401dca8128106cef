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

/// Remembers where a thread has found files, since the kernel can only list all descriptors.
class DescriptorFinder {
 public:
  using File = std::pair<dev_t, ino_t>;

  /// -1 if the file is not open.
  int find(const File& file) {
    int found = recall(file);
    if (found < 0) found = look_near(last_found_, file);
    if (found < 0) found = look_near(lowest_free(), file);
    if (found < 0) {
      list_all();
      found = recall(file);
    }
    if (found >= 0) last_found_ = found;
    return found;
  }

 private:
  static std::optional<File> file_of(int number) {
    struct stat status {};
    if (number < 0 || fstat(number, &status) != 0) return std::nullopt;
    return File{status.st_dev, status.st_ino};
  }

  static int lowest_free() { return Descriptor(open("/", O_PATH | O_CLOEXEC)).get(); }

  /// A new file takes the lowest free number, so it is seldom far from the last, or from the next free one.
  static int look_near(int number, const File& file) {
    constexpr int kReach = 8;
    for (int distance = 0; distance <= kReach; ++distance) {
      for (const int candidate : {number + distance, number - distance}) {
        if (file_of(candidate) == file) return candidate;
      }
    }
    return -1;
  }

  int recall(const File& file) const {
    const auto listed = listed_.find(file);
    return listed != listed_.end() && file_of(listed->second) == file ? listed->second : -1;
  }

  void list_all() {
    listed_.clear();
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      const int number = std::stoi(entry.path().filename());
      if (const std::optional<File> file = file_of(number)) listed_.emplace(*file, number);
    }
  }

  std::map<File, int> listed_;
  int last_found_ = 0;
};

}  // namespace

std::optional<MappedRange> find_mapping(std::uintptr_t address) {
  const auto maps =
      Descriptor::checked(open(kMappings, O_RDONLY | O_CLOEXEC), "look up this process's memory");
  MappingQuery query{.address = address};
  if (ioctl(maps.get(), _IOWR('f', 17, MappingQuery), &query) != 0)
    return errno == ENOENT ? std::nullopt : read_mappings_until(address);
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
  const int number = finder.find({mapping.device, mapping.inode});
  return number < 0 ? Descriptor() : Descriptor::checked(fcntl(number, F_DUPFD_CLOEXEC, 0), "share a file");
}

}  // namespace farheap::client
