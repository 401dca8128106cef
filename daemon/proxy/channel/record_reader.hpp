// Reads the records of one request, and gives each record its place in the reply.
//
// A peer can send anything, so every length is checked against the two buffers before it is used. What a
// record says about a rank's memory is checked later, by `RankMemory`. The functions that run for each record
// are in this header so that they are inlined.
#pragma once

#include <cstddef>
#include <string_view>

#include "daemon/proxy/link/job_layout.hpp"
#include "daemon/proxy/link/unaligned.hpp"

namespace farheap::daemon {

/// Throws the failure that says that the node of `sender` has sent `what`, such as "a record of an unknown
/// kind".
[[noreturn]] void throw_bad_frame(const WorkerAddress& sender, std::string_view what);

/// A record whose payload lies within the request, and whose result fits in the reply.
struct ParsedRecord {
  frame::Record record;
  const std::byte* payload;
  std::byte* result;          ///< This is null if the record has no result.
  std::size_t payload_bytes;  ///< This includes the padding, as `result_bytes` does.
  std::size_t result_bytes;
};

/// A position in a request and in its reply. It owns neither buffer.
class RecordReader {
 public:
  RecordReader() = default;
  /// Each buffer is at least as long as a header, and the reader starts behind that header.
  RecordReader(const Buffer& request, const Buffer& reply, const WorkerAddress& sender)
      : next_(request.data() + sizeof(frame::Header)),
        end_(request.data() + request.size()),
        next_result_(reply.data() + sizeof(frame::Header)),
        reply_end_(reply.data() + reply.size()),
        sender_(&sender) {}

  bool at_end() const { return next_ == end_; }
  /// Returns the next record and stays in front of it. Throws if the record is malformed.
  ParsedRecord peek() const;
  /// Moves past the record that `peek` has just returned.
  void advance(const ParsedRecord& parsed) {
    next_ += sizeof(frame::Record) + parsed.payload_bytes;
    next_result_ += parsed.result_bytes;
  }
  /// Throws unless the results fill the reply, so that no reply carries old bytes of its buffer.
  void check_reply_is_full() const {
    if (next_result_ != reply_end_) throw_bad_frame(*sender_, "a frame that reads less than its reply holds");
  }

  /// The start of the unread records. A caller may read a run of values there by itself, up to `most_values`
  /// of them, and then calls `skip_values`.
  std::byte* position() const { return next_; }
  /// How many records of `frame::kValueBytes` the rest of the request has room for.
  std::size_t most_values() const { return static_cast<std::size_t>(end_ - next_) / frame::kValueBytes; }
  /// Moves past `count` records, each of which writes a value of up to 8 bytes.
  void skip_values(std::size_t count) { next_ += count * frame::kValueBytes; }

 private:
  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
  std::byte* next_result_ = nullptr;
  std::byte* reply_end_ = nullptr;
  const WorkerAddress* sender_ = nullptr;
};

inline ParsedRecord RecordReader::peek() const {
  using frame::Action;
  const auto unread = static_cast<std::size_t>(end_ - next_);
  if (unread < sizeof(frame::Record)) throw_bad_frame(*sender_, "a frame that ends inside a record");
  const auto record = load<frame::Record>(next_);
  const std::byte* payload = next_ + sizeof record;
  const std::size_t payload_room = unread - sizeof record;

  std::size_t payload_bytes = 0;
  std::size_t result_bytes = 0;
  switch (record.action) {
    case Action::write:
      payload_bytes = frame::padded(record.bytes);
      break;
    case Action::read:
      result_bytes = frame::padded(record.bytes);
      break;
    case Action::fetch:
      result_bytes = 8;
      [[fallthrough]];
    case Action::update:
      payload_bytes = sizeof(frame::Operands);
      break;
    case Action::pull:
    case Action::push: {
      payload_bytes = sizeof(frame::RndvDescriptor);
      if (payload_bytes > payload_room) break;  // The check below throws.
      const auto descriptor = load<frame::RndvDescriptor>(payload);
      if (descriptor.key_bytes > frame::kLongestKey || record.bytes > frame::kPieceBytes)
        throw_bad_frame(*sender_, "a rendezvous record that is too long");
      payload_bytes += frame::padded(descriptor.key_bytes);
      break;
    }
    default:
      throw_bad_frame(*sender_, "a record of an unknown kind");
  }
  const auto result_room = static_cast<std::size_t>(reply_end_ - next_result_);
  if (record.bytes == 0 || payload_bytes > payload_room || result_bytes > result_room)
    throw_bad_frame(*sender_, "a record that does not fit its frame");
  return {record, payload, result_bytes > 0 ? next_result_ : nullptr, payload_bytes, result_bytes};
}

}  // namespace farheap::daemon
