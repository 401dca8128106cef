// The records that endpoints write into their byte streams.
//
// A small message is one `eager` record. Any other message uses a rendezvous. The sender writes an `offer` (a
// request to send). Once a receive has matched the offer, the receiver answers with a `grant` (clear to
// send), which says where the data goes. The sender puts data straight into memory that the receiver has
// exported, sends any other data as `piece` records, and ends with `done`.
#pragma once

#include <deque>

#include "client/src/endpoint/byte_stream.hpp"

namespace farheap::client {

/// Libraries of different releases exchange these headers, so any change needs a new version.
struct RecordHeader {
  static constexpr std::uint16_t kVersion = 2;
  enum class Kind : std::uint16_t {
    offer = 1,   ///< `count` sizes follow, and `value` is the tag.
    grant,       ///< `count` segments follow. `value` is the claim slot, if any segment is exported.
    piece,       ///< Data follows, and `value` is its offset in the message.
    done,        ///< All data has been sent.
    revoke,      ///< The send has been cancelled.
    eager,       ///< It is like an offer, and the data follows the sizes.
    redirected,  ///< The grant has been revoked, so the data from `value` on comes in pieces.
  };

  std::uint16_t version = kVersion;
  Kind kind{};
  std::uint32_t count = 0;
  std::uint64_t id = 0;  ///< The sender numbers the messages of a session from 0.
  std::uint64_t value = 0;
  std::uint64_t bytes = 0;  ///< How many bytes follow the header.
};

/// Says where the next `bytes` of a message go.
struct GrantSegment {
  std::uint64_t bytes;
  std::uint64_t region;  ///< It is 0 if the receiver's buffer is not exported.
  std::uint64_t offset;
};

/// A header, and room for the bytes that follow it.
class Record {
 public:
  explicit Record(const RecordHeader& header) : bytes_(sizeof header + header.bytes) {
    std::memcpy(bytes_.data(), &header, sizeof header);
  }

  std::byte* body() { return bytes_.data() + sizeof(RecordHeader); }
  /// Returns whether the record can be written now.
  bool fits(const ByteStream& stream) const { return stream.can_write(bytes_.size()); }
  /// Writes and commits the record, which must fit.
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

/// Throws unless the peer's record meets the condition.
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
