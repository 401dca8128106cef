// Fuzzes a link table and a job's proxy with the frames of a peer: requests, replies, pings and count checks,
// mostly valid, in any order, over two NICs that stall and break.
#include "tests/fuzz/fake_transport.hpp"
#include "tests/fuzz/proxy_rig.hpp"
#include "tests/fuzz/targets.hpp"

namespace farheap::fuzz {
namespace {

using frame::Action;
using frame::Header;
using frame::Kind;

template <class Value>
void append_bytes(std::string& body, const Value& value) {
  body.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Returns how much the record adds to the reply.
std::uint64_t append_record(std::string& body, Input& input) {
  frame::Record record{
      .action = static_cast<Action>(1 + input.below(static_cast<std::uint64_t>(Action::push))),
      .op = static_cast<Operator>(1 + input.below(static_cast<std::uint64_t>(Operator::add_float))),
      .is_fenced = static_cast<std::uint8_t>(input.flip()),
      .rank = Rank{input.flip() ? 1U : 0U}};
  const Action action = record.action;
  const bool is_atomic = action == Action::update || action == Action::fetch;
  const std::uint64_t bytes = is_atomic ? 4U << input.below(2) : 1 + input.amount(frame::kPieceBytes - 1);
  const impl::Address address = ProxyRig::choose_address(input, is_atomic ? 8 : bytes, is_atomic);
  record.region = address.region;
  record.offset = address.offset;
  record.bytes = static_cast<std::uint32_t>(bytes);
  input.corrupt(record);
  append_bytes(body, record);

  if (is_atomic) append_bytes(body, frame::Operands{input.wild(), input.below(2)});
  if (action == Action::write) body.append(frame::padded(bytes), '\1');
  if (action == Action::pull || action == Action::push) {
    frame::RndvDescriptor descriptor{0, input.amount(frame::kLongestKey)};
    const std::string key(frame::padded(descriptor.key_bytes), 'k');
    input.corrupt(descriptor);
    append_bytes(body, descriptor);
    body += key;
  }
  return action == Action::read || action == Action::fetch ? frame::padded(bytes) : 0;
}

class Peer {
 public:
  explicit Peer(Input& input) : input_(input), rig_(pool_, {&nics_.front(), &nics_.back()}, input) {}

  Verdicts play() {
    for (int step = 0; step < 64 && !input_.empty() && rig_.job() != nullptr; ++step) {
      rail_ = static_cast<frame::Rail>(input_.below(nics_.size()));
      act();
      if (input_.below(4) != 3) rig_.round();
    }
    rig_.finish();
    Verdicts verdicts{rig_.completed(), rig_.job() == nullptr ? 1U : 0U};
    for (const FakeTransport& nic : nics_)
      verdicts.accepted += std::ranges::count(nic.sent, Kind::reply, &Header::kind);
    return verdicts;
  }

 private:
  FakeTransport& nic() { return nics_.at(rail_); }

  void act() {
    switch (input_.below(16)) {
      case 0:
      case 1:
      case 2:
        return send_request();
      case 3:
      case 4:
      case 5:
        return issue_commands();
      case 6:
      case 7:
      case 8:
        for (std::uint64_t count = 1 + input_.amount(frame::kWindow); count > 0; --count)
          answer(Kind::request);
        return;
      case 9:
      case 10:
        return answer(Kind::ping);
      case 11:
        for (std::uint64_t count = 1 + input_.amount(8); count > 0 && !nic().in_flight.empty(); --count)
          nic().complete(input_.below(nic().in_flight.size()));
        return;
      case 12:
        return send_ping();
      case 13:
        return send(header_for(input_.flip() ? Kind::count_check : Kind::count_reply, input_.amount(64)), "");
      case 14:
        for (std::uint64_t ticks = 1 + input_.amount(12); ticks > 0; --ticks, rig_.round())
          rig_.pass_time(std::chrono::seconds(input_.rarely() ? 3600 : 1));
        return;
      default:
        return make_trouble();
    }
  }

  void issue_commands() {
    const std::size_t ring = input_.below(ProxyRig::kRings);
    const impl::Command command = ProxyRig::choose_command(input_, ProxyRig::kFarRank);
    for (std::uint64_t count = 1 + input_.amount(frame::kWindow); count > 0; --count)
      rig_.push(ring, command);
  }

  void make_trouble() {
    switch (input_.below(4)) {
      case 3:
        nic().failure = "the input says so";
        return;
      case 2:
        return deliver(input_.text(input_.amount(256)));
      default:
        nic().is_full = !nic().is_full;
    }
  }

  void send_request() {
    const std::size_t producer = input_.below(2);
    const std::uint64_t sequence =
        input_.below(8) == 7 ? requests_.at(producer) + input_.below(20) - 2 : requests_.at(producer)++;
    Header header = header_for(Kind::request, sequence);
    header.producer = static_cast<Producer>(producer);
    std::string body;
    std::uint64_t reply_bytes = sizeof header;
    for (std::uint64_t count = 1 + input_.amount(16); count > 0 && body.size() < frame::kMaxBytes; --count)
      reply_bytes += append_record(body, input_);
    header.reply_bytes = static_cast<std::uint32_t>(reply_bytes);
    send(header, body);
  }

  /// It may come from a daemon that has taken over the peer's address.
  void send_ping() {
    Header header = header_for(Kind::ping, input_.amount(8));
    if (input_.below(4) == 3) header.sender = Incarnation{input_.below(16)};
    send(header, input_.rarely() ? std::string(input_.text(input_.amount(64)))
                                 : cat(ProxyRig::kFarAddress, header.sender_rail));
  }

  /// Answers one frame of that kind which the daemon has sent, mostly the oldest, and mostly once.
  void answer(Kind kind) {
    std::vector<Header>& sent = nic().sent;
    if (sent.empty()) return;
    const auto first =
        sent.begin() + static_cast<std::ptrdiff_t>(input_.below(4) == 3 ? input_.below(sent.size()) : 0);
    const auto asked = std::ranges::find(first, sent.end(), kind, &Header::kind);
    if (asked == sent.end()) return;
    Header header = header_for(kind == Kind::ping ? Kind::pong : Kind::reply, asked->sequence);
    header.origin = asked->origin;
    header.producer = asked->producer;
    const std::size_t bytes = kind == Kind::ping ? 0 : asked->reply_bytes - sizeof header;
    if (input_.below(8) != 7) sent.erase(asked);
    send(header, std::string(bytes, '\2'));
  }

  Header header_for(Kind kind, std::uint64_t sequence) {
    return {.version = frame::kVersion,
            .kind = kind,
            .origin = ProxyRig::kFarRank,
            .job = ProxyRig::kJob,
            .sender = ProxyRig::kThere,
            .receiver = ProxyRig::kHere,
            .sequence = sequence,
            .sender_index = 1,
            .sender_rail = input_.below(16) == 15 ? static_cast<frame::Rail>(1 - rail_) : rail_};
  }

  void send(Header header, const std::string& body) {
    input_.corrupt(header);
    std::string bytes;
    append_bytes(bytes, header);
    bytes += body;
    if (input_.rarely()) bytes.resize(bytes.size() + input_.below(65) - 32);
    deliver(bytes);
  }

  /// No transport delivers more than `kMaxBytes`, and only a job's own daemons know its id.
  void deliver(std::string_view bytes) {
    Buffer frame = pool_.take(std::min<std::size_t>(bytes.size(), frame::kMaxBytes));
    bytes.copy(reinterpret_cast<char*>(frame.data()), frame.size());
    if (frame.size() < sizeof(Header) || daemon::load<Header>(frame.data()).job != ProxyRig::kBystander)
      nic().inbox.push_back(std::move(frame));
  }

  Input& input_;
  BufferPool pool_{frame::kMaxBytes};
  std::array<FakeTransport, 2> nics_;
  ProxyRig rig_;
  frame::Rail rail_ = 0;                     // of the current step
  std::array<std::uint64_t, 2> requests_{};  // by producer
};

}  // namespace

Verdicts fuzz_frames(Input input) { return Peer(input).play(); }

}  // namespace farheap::fuzz
