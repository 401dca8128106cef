// What makes a command from a ring acceptable. The target's daemon checks the remote bounds.
#pragma once

#include "common/failure.hpp"
#include "daemon/proxy/link/words.hpp"
#include "farheap/impl/ring.hpp"

namespace farheap::daemon {

/// Returns what is wrong with `command` in a job of `size` ranks, or null.
inline const char* find_flaw(const impl::Command& command, std::uint32_t size) {
  using impl::Carrier;
  using impl::Verb;
  if (command.verb < Verb::put || command.verb > Verb::farewell) return "its verb is unknown";
  if (command.verb == Verb::fence) return nullptr;
  if (index(command.rank) >= size) return "its rank is not in the job";

  switch (command.carrier) {
    case Carrier::immediate:
      if (command.bytes > 8 || command.verb == Verb::get) return "its data does not fit in a command";
      break;
    case Carrier::staged:
      if (command.bytes > impl::Ring::kStagingBytes) return "its data does not fit in a staging slot";
      break;
    case Carrier::region:
      if (command.bytes == 0 || command.local_region == impl::Region::none) return "it has no local side";
      if (command.local + command.bytes < command.local) return "its local side wraps around";
      break;
    default:
      return "its carrier is unknown";
  }
  if (command.remote.offset + command.bytes < command.bytes) return "its remote side wraps around";

  const impl::Update& update = command.update;
  const bool updates = update.op != Operator::none;
  if (command.verb == Verb::get && (updates || command.bytes == 0))
    return "a get must move data and do no more";
  if (command.verb == Verb::fetch && (!updates || command.bytes != 0))
    return "a fetch must update and do no more";
  if (command.verb == Verb::fetch && command.carrier != Carrier::immediate) return "a fetch has no carrier";
  if (!updates) return nullptr;
  if (!is_operator(update.op)) return "its atomic operator is unknown";
  if (update.width != 8 && (update.width != 4 || update.op == Operator::count))
    return "its atomic has a bad width";
  if (update.word.offset % update.width != 0) return "its atomic is misaligned";
  return nullptr;
}

}  // namespace farheap::daemon
