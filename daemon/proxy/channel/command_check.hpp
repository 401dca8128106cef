// Checks the commands that come from a ring, which a client can fill with anything. The target's daemon
// checks the remote bounds.
#pragma once

#include "common/failure.hpp"
#include "daemon/proxy/link/unaligned.hpp"
#include "farheap/impl/ring.hpp"

namespace farheap::daemon {

/// Returns what is wrong with `command` in a job of `size` ranks, or null.
inline const char* validate_command(const impl::Command& command, std::uint32_t size) {
  using impl::Opcode;
  using impl::PayloadMode;
  if (command.opcode < Opcode::put || command.opcode > Opcode::put_leave) return "its opcode is unknown";
  if (command.opcode == Opcode::fence) return nullptr;
  if (index(command.rank) >= size) return "its rank is not in the job";

  switch (command.payload_mode) {
    case PayloadMode::immediate:
      if (command.bytes > 8 || command.opcode == Opcode::get) return "its data does not fit in a command";
      break;
    case PayloadMode::staged:
      if (command.bytes > impl::Ring::kStagingBytes) return "its data does not fit in a staging slot";
      break;
    case PayloadMode::region:
      if (command.bytes == 0 || command.local_region == impl::Region::none) return "it has no local side";
      if (command.local + command.bytes < command.local) return "its local side wraps around";
      break;
    default:
      return "its payload mode is unknown";
  }
  if (command.remote.offset + command.bytes < command.bytes) return "its remote side wraps around";

  const impl::Update& update = command.update;
  const bool updates = update.op != Operator::none;
  if (command.opcode == Opcode::get && (updates || command.bytes == 0))
    return "a get must move data and do no more";
  if (command.opcode == Opcode::fetch && (!updates || command.bytes != 0))
    return "a fetch must update and do no more";
  if (command.opcode == Opcode::fetch && command.payload_mode != PayloadMode::immediate)
    return "a fetch carries no payload";
  if (!updates) return nullptr;
  if (!is_operator(update.op)) return "its atomic operator is unknown";
  if (update.width != 8 && (update.width != 4 || update.op == Operator::count))
    return "its atomic has a bad width";
  if (update.word.offset % update.width != 0) return "its atomic is misaligned";
  return nullptr;
}

}  // namespace farheap::daemon
