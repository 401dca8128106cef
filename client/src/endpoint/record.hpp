// The records that endpoints write into their pipe.
//
// A small message is one `eager` record. Any other starts as an `offer`. Once a receive has taken that, the
// receiver answers with a `grant`, which says where the data goes. The sender puts the data straight into
// memory that the receiver has exported, sends the rest as `piece` records, and ends with `done`.
#pragma once

#include <deque>

#include "client/src/endpoint/byte_stream.hpp"

namespace farheap::client {

/// Libraries of different releases exchange these, so any change is a new version.
struct RecordHeader {
  static constexpr std::uint16_t kVersion = 2;
  enum class Kind : std::uint16_t {
    offer = 1,  ///< `count` sizes follow; `value` is the tag
    grant,      ///< `count` of `GrantSegment` follow; `value` is the claim slot if any is exported
    piece,      ///< data follows; `value` is its place in the message
    done,
    revoke,      ///< the send has been cancelled
    eager,       ///< an offer that is followed by the data
    redirected,  ///< the grant has been revoked, so the data from `value` on comes in pieces
  };

  std::uint16_t version = kVersion;
  Kind kind{};
  std::uint32_t count = 0;
  std::uint64_t id = 0;  ///< the sender of the message counts its messages
  std::uint64_t value = 0;
  std::uint64_t bytes = 0;  ///< that follow
};

struct GrantSegment {
  std::uint64_t bytes;
  std::uint64_t region;  ///< 0 if it is not exported
  std::uint64_t offset;
};

/// A header, and room for the bytes that follow it.
class Record {
 public:
  explicit Record(const RecordHeader& header) : bytes_(sizeof header + header.bytes) {
    std::memcpy(bytes_.data(), &header, sizeof header);
  }

  std::byte* body() { return bytes_.data() + sizeof(RecordHeader); }
  bool fits(const ByteStream& stream) const { return stream.can_write(bytes_.size()); }
  /// Only if it fits.
  ByteStream::Commit write_to(ByteStream& stream) const {
    stream.write(LocalBuffer::on_host(bytes_.data(), bytes_.size()));
    return stream.commit();
  }

 private:
  std::vector<std::byte> bytes_;
};

/// Writes as many of the records as fit, in order. Returns whether any did.
inline bool write_queued(std::deque<Record>& records, ByteStream& stream) {
  const std::size_t before = records.size();
  while (!records.empty() && records.front().fits(stream)) {
    records.front().write_to(stream);
    records.pop_front();
  }
  return records.size() != before;
}

inline void check_protocol(bool condition) {
  if (!condition) throw Failure(Code::internal, "it has sent a record that makes no sense");
}

/// Reads the `count` items that follow the header.
template <class Item>
std::vector<Item> read_items(ByteStream& stream, const RecordHeader& header) {
  std::vector<Item> items(header.count);
  check_protocol(items.size() * sizeof(Item) <= header.bytes);
  stream.read(LocalBuffer::on_host(items.data(), items.size() * sizeof(Item)));
  return items;
}

}  // namespace farheap::client
