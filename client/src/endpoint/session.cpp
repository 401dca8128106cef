#include "client/src/endpoint/session.hpp"

namespace farheap::client {

namespace {

// These are the descriptors that come with a session. A session for kernels has only the first, and a session
// to a region has no inbox.
constexpr std::size_t kRingFile = 0;
constexpr std::size_t kDoorbellEvent = 1;
constexpr std::size_t kDoorbellPage = 2;
constexpr std::size_t kInboxFile = 3;

}  // namespace

/// A host thread that rings the endpoint's doorbell, since a session has no doorbell of its own.
class Session::Caller : public HostCaller {
 public:
  Caller(const Session& session, const LocalBuffer& local)
      : HostCaller(-1, local.gpu, local.gpu != nullptr), session_(&session) {}

  void notify(const impl::JobContext& context) const {
    if (must_ring(context)) session_->doorbell_->ring(session_->slot_);
  }

 private:
  const Session* session_;
};

Session::Session(EndpointConnection& connection, const Hooks& hooks, EndpointConnection::Response& response,
                 std::shared_ptr<Doorbell>& doorbell)
    : connection_(connection),
      connected_(response.reply.has_connected() ? response.reply.connected() : response.reply.incoming()) {
  std::vector<Descriptor>& descriptors = response.descriptors;
  try {
    if (response.shortage) throw Failure(*response.shortage);
    ring_ = Mapping::shared(descriptors.at(kRingFile), sizeof(impl::Ring));
    if (peer() != 0) inbox_ = Mapping::shared(descriptors.at(kInboxFile), kInboxBytes);
    if (descriptors.size() > kDoorbellPage) {
      if (!doorbell)
        doorbell =
            std::make_shared<Doorbell>(std::move(descriptors[kDoorbellEvent]), descriptors[kDoorbellPage]);
      slot_ = doorbell->take_slot(id());
      doorbell_ = doorbell;
    } else {
      ring_file_ = std::move(descriptors[kRingFile]);
    }
  } catch (...) {
    send_close();
    throw;
  }
  auto* ring = reinterpret_cast<impl::Ring*>(ring_.data());
  context_ = {{.rank = static_cast<int>(response.reply.has_connected() ? kInitiator : kTarget),
               .size = 2,
               .peers = peers_.data(),
               .ring = ring,
               .producer = &producer_,
               .status = &ring->status,
               .timeout_ns = FARHEAP_FOREVER},
              hooks};
}

Session::~Session() {
  if (!has_ended_) send_close();
  if (doorbell_ && (peer() != 0 || !has_ended_)) doorbell_->free_slot(slot_);
}

Session::Caller Session::caller(const LocalBuffer& local) const { return {*this, local}; }

impl::Command Session::command(impl::Opcode opcode, impl::Address remote, std::uint64_t bytes) const {
  return impl::command_for(opcode, 1 - context_.rank, remote, bytes);
}

impl::Command Session::command(const impl::Update& update) const {
  impl::Command put = command(impl::Opcode::put, {}, 0);
  put.update = update;
  return put;
}

impl::Command Session::command(const Fetch& fetch) const {
  impl::Command atomic = command(impl::Opcode::fetch, {impl::Region::host_heap, fetch.result}, 0);
  atomic.update = fetch.update;
  atomic.local = fetch.expected;
  return atomic;
}

/// A start that is interrupted may leave tickets unpublished, which would stall the ring for ever. So it
/// closes the session.
template <class Start>
void Session::attempt(Start start) {
  try {
    if (!has_failed() && start()) return;
    if (!has_failed())
      throw Failure(Code::interrupted, "a transfer was interrupted, and with it those under way");
  } catch (const Failure& failure) {
    close(failure);
  }
  throw failure();
}

void Session::put(impl::Address to, const LocalBuffer& from) {
  const impl::Command put = command(impl::Opcode::put, to, from.bytes);
  attempt([&] {
    return from.is_exported() ? impl::leave_to_daemon(caller(from), context_, put, from.exported, false)
                              : impl::put_proxied(caller(from), context_, put, from.data, false);
  });
}

void Session::get(std::span<const Block> blocks) {
  const auto staged_at = [&](std::uint64_t index) {
    const auto& [to, from] = blocks[index];
    return impl::StagedGet<Caller>{caller(to), to.data, from, to.is_exported() ? 0 : to.bytes,
                                   1 - context_.rank};
  };
  const auto start_alone = [&](const LocalBuffer& to, impl::Address from) {
    const impl::Command get = command(impl::Opcode::get, from, to.bytes);
    return to.is_exported() ? impl::leave_to_daemon(caller(to), context_, get, to.exported, false)
                            : impl::get_proxied(caller(to), context_, get, to.data, true);
  };
  attempt([&] {
    for (std::size_t i = 0; i < blocks.size();) {
      const impl::StagedRun run = impl::get_staged_run(caller({}), context_, i, blocks.size(), staged_at);
      if (!run.has_arrived || (run.gets == 0 && !start_alone(blocks[i].local, blocks[i].remote)))
        return false;
      i += std::max<std::size_t>(run.gets, 1);
    }
    return true;
  });
}

void Session::update(const impl::Update& update) {
  attempt([&] { return impl::submit(caller({}), context_, command(update), false); });
}

std::uint64_t Session::fetch(const impl::Update& update, std::uint64_t expected) {
  impl::Command fetch = command(impl::Opcode::fetch, {}, 0);
  fetch.update = update;
  fetch.local = expected;
  impl::FetchResult result{};
  attempt([&] {
    result = impl::submit_and_wait(caller({}), context_, fetch, false);
    return result.has_arrived;
  });
  return result.word;
}

void Session::start(const Fetch& fetch) {
  attempt([&] { return impl::submit(caller({}), context_, command(fetch), false); });
}

void Session::start(const Fetch& first, const impl::Update& second) {
  attempt([&] {
    const impl::Ticket ticket = impl::reserve(caller({}), context_, 2);
    if (ticket == impl::kNoTicket) return false;
    impl::publish(context_, ticket + 1, command(second), false);
    impl::publish(context_, ticket, command(first), true);
    caller({}).notify(context_);
    return true;
  });
}

void Session::fence() {
  attempt([&] { return impl::fence(caller({}), context_); });
}

bool Session::has_room(std::uint64_t commands) const {
  // Pairs with `RingReader::publish`.
  return next_ticket() + commands <= impl::load_acquire(&context_.ring->consumed) + impl::Ring::kSlots;
}

void Session::fail(const Failure& why) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = why;
  impl::fail(context_, {.kind = impl::Fault::Kind::host_reported});
}

/// A session between endpoints keeps its slot, through which the progress engine learns that it has ended.
void Session::end(const Failure& why) {
  fail(why);
  if (has_ended_.exchange(true) || !doorbell_) return;
  if (peer() != 0) {
    doorbell_->updated_slots().add(slot_);
  } else {
    doorbell_->free_slot(slot_);
  }
}

void Session::close(const Failure& why) {
  fail(why);
  send_close();
}

/// Only a kernel sets the status word without giving a reason.
Failure Session::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_.value_or(Failure(Code::invalid_argument,
                                   "a kernel has reached outside the region, or for a word that is not "
                                   "aligned or a counter that it has not"));
}

void Session::send_close() {
  wire::Close what;
  what.set_session(connected_.session());
  connection_.send_close(what);
}

}  // namespace farheap::client
