#include "tests/fuzz/proxy_rig.hpp"

#include "proto/attach.pb.h"
#include "tests/fuzz/targets.hpp"

namespace farheap::fuzz {
namespace {

using impl::Region;

constexpr std::uint64_t kMargin = 64;
constexpr Region kRegistered{3};
/// Where the second chunk of each heap starts. There is a gap before it.
constexpr std::uint64_t kSecondChunk = 2 * kMiB;
constexpr std::size_t kBystanderBytes = 16 * kKiB;
constexpr std::byte kBystanderFill{0x5a};

daemon::WorkerAddress make_worker_address(std::string_view name, Incarnation incarnation, std::size_t rails,
                                          Input& input) {
  daemon::WorkerAddress address{std::string(name), {incarnation, 0}, {}};
  for (std::size_t rail = 0; rail < rails; ++rail)
    address.nics.push_back({cat("nic", rail), input.rarely() ? "other" : "net", cat(name, rail), true});
  address.supports_rndv = rails > 0 && input.below(8) != 7;
  address.never_pulls = rails > 0 && input.below(8) == 7;
  return address;
}

bool is_filled(const std::byte* data, std::size_t bytes, std::byte fill) {
  return data[0] == fill && std::memcmp(data, data + 1, bytes - 1) == 0;
}

}  // namespace

ProxyRig::ProxyRig(BufferPool& pool, const std::vector<Transport*>& transports, Input& input)
    : pool_(pool),
      link_table_({kHere, 0}, pool, transports.size(), std::chrono::seconds(1),
                  [this](const daemon::Link& link) {
                    try {
                      if (job_) job_->check_unaffected(link);
                    } catch (const Failure&) {
                      has_broken_link_ = true;
                    }
                  }) {
  // Frames then come from the C++ heap, where AddressSanitizer knows their ends.
  for (const std::size_t bytes : {std::size_t{1}, pool.max_bytes()}) {
    while (pool.is_in_arena(arena_.emplace_back(pool.take(bytes)))) continue;
  }

  const std::size_t rails = transports.size();
  daemon::JobLayout layout{kJob, {make_worker_address("here", kHere, rails, input)}, 0, {0, 0}};
  if (rails > 0) {
    layout.workers.push_back(make_worker_address(kFarAddress, kThere, rails, input));
    layout.worker_index_of.push_back(1);
  }
  std::vector<frame::Rail> all(rails);
  for (frame::Rail rail = 0; rail < rails; ++rail) {
    link_table_.set_local_nic(rail, {transports[rail], layout.own().nics[rail].address, true});
    all[rail] = rail;
  }

  // Rank 0 has every NIC, and its memory is registered with them. Rank 1 has the last NIC and no
  // registration.
  const auto traffic = [&] {
    return std::make_shared<daemon::Traffic>(layout.worker_index_of.size(), rails);
  };
  const std::vector<daemon::RankDesc> ranks{
      {Rank{0}, {all}, traffic()}, {Rank{1}, {{all.end() - (rails > 0 ? 1 : 0), all.end()}}, traffic()}};
  job_ = std::make_unique<daemon::ProxyJob>(layout, ranks, pool, link_table_);
  add_memory(Rank{0}, {.transports = transports, .no_rma = ""});
  add_memory(Rank{1}, {});
  const auto new_ring = [&](Producer producer) {
    return rings_.emplace_back(std::make_shared<daemon::SharedRing>(producer));
  };
  job_->install_rank(Rank{0}, {.host_ring = new_ring(Producer::host)});
  job_->install_rank(Rank{1}, {.host_ring = new_ring(Producer::host)});
  job_->install_rank(Rank{0}, {.gpu_ring = new_ring(Producer::gpu)});
  start_bystander();
}

void ProxyRig::add_memory(Rank rank, const daemon::RegistrationPlan& registration_plan) {
  std::vector<std::shared_ptr<daemon::Chunk>> chunks;
  for (const std::uint64_t offset : {std::uint64_t{0}, kSecondChunk}) {
    chunks.push_back(std::make_shared<daemon::Chunk>(offset, kLongest, nullptr, registration_plan,
                                                     create_sealed_memory("heap", kLongest + kMargin)));
    margins_.push_back(chunks.back()->at(offset + kLongest));
    memory_.push_back(chunks.back());
  }

  wire::Register request;
  request.mutable_host_file();
  request.set_offset(kMargin + 1);  // a rank can register any bytes
  request.set_bytes(kLongest);
  std::vector<daemon::Piece> pieces;
  pieces.push_back({create_sealed_memory("registered", request.offset() + kLongest + kMargin), 0});
  const auto registered = std::make_shared<daemon::Registered>(request, pieces, nullptr, registration_plan);
  margins_.insert(margins_.end(), {registered->data() - kMargin, registered->data() + kLongest});
  memory_.push_back(registered);
  job_->install_rank(rank, {.host_heap = std::move(chunks), .regions = {{kRegistered, registered}}});
}

/// It has the same rank, region and offsets as the job.
void ProxyRig::start_bystander() {
  bystander_ring_ = std::make_shared<daemon::SharedRing>(Producer::host);
  bystander_heap_ = std::make_shared<daemon::Chunk>(0, kBystanderBytes, nullptr);
  std::fill_n(bystander_heap_->at(0), kBystanderBytes, kBystanderFill);
  const std::vector<daemon::RankDesc> ranks{{Rank{0}, {}, std::make_shared<daemon::Traffic>(1, 0)}};
  bystander_ = std::make_unique<daemon::ProxyJob>(
      daemon::JobLayout{kBystander, {{"here", {kHere, 0}, {}}}, 0, {0}}, ranks, pool_, link_table_);
  bystander_->install_rank(Rank{0}, {.host_heap = {bystander_heap_}, .host_ring = bystander_ring_});
}

impl::Address ProxyRig::choose_address(Input& input, std::uint64_t bytes, bool for_atomic) {
  const std::uint64_t room = kLongest - std::min(bytes, kLongest);
  const std::uint64_t distance = input.amount(room) / (for_atomic ? 8 : 1) * (for_atomic ? 8 : 1);
  std::uint64_t offset = input.flip() ? room - distance : distance;
  if (input.rarely()) offset += input.below(33) - 16;
  const std::uint64_t place = input.below(for_atomic && !input.rarely() ? 2 : 3);
  return {place == 2 ? kRegistered : Region::host_heap, (place == 1 ? kSecondChunk : 0) + offset};
}

impl::Command ProxyRig::choose_command(Input& input, Rank target) {
  using impl::PayloadMode, impl::Opcode;
  impl::Command command{.opcode = input.pick(std::array{Opcode::put, Opcode::put, Opcode::get, Opcode::fetch,
                                                        Opcode::fence, Opcode::put_leave}),
                        .awaited = input.flip(),
                        .continues = input.flip(),
                        .rank = target};
  if (command.opcode == Opcode::put || command.opcode == Opcode::get) {
    command.payload_mode =
        input.pick(std::array{PayloadMode::region, PayloadMode::staged,
                              command.opcode == Opcode::put ? PayloadMode::immediate : PayloadMode::region});
    const std::uint64_t most = command.payload_mode == PayloadMode::region   ? kLongest
                               : command.payload_mode == PayloadMode::staged ? impl::Ring::kStagingBytes
                                                                             : 8;
    command.bytes = input.flip() ? most - input.amount(most - 1) : 1 + input.amount(most - 1);
  }
  if (command.opcode != Opcode::fetch || input.flip())
    command.remote = choose_address(input, std::max<std::uint64_t>(command.bytes, 8), false);
  const impl::Address local = choose_address(input, command.bytes, false);
  command.local = local.offset;
  if (command.payload_mode == PayloadMode::region) command.local_region = local.region;
  if (command.opcode == Opcode::fetch || (command.opcode == Opcode::put && input.flip())) {
    const auto op = static_cast<Operator>(1 + input.below(static_cast<std::uint64_t>(Operator::add_float)));
    const std::uint8_t width = op != Operator::count && input.flip() ? 4 : 8;
    command.update = {op, width, choose_address(input, 8, true), input.wild()};
  }
  impl::Slot slot = impl::pack(command, 0);
  input.corrupt(slot);
  return impl::unpack(slot);
}

void ProxyRig::push(std::size_t number, const impl::Command& command) {
  impl::Ticket& ticket = tickets_.at(number);
  if (ticket - ring(number).consumed >= impl::Ring::kSlots) return;
  ring(number).slots[impl::Ring::index(ticket)] = impl::pack(command, impl::Ring::mark(ticket));
  ++ticket;
}

std::uint64_t ProxyRig::completed() const {
  std::uint64_t sum = 0;
  for (std::size_t number = 0; number < kRings; ++number)
    sum += std::min(ring(number).completed, pushed(number));
  return sum;
}

void ProxyRig::guard(const std::function<void()>& action) {
  try {
    if (job_) action();
  } catch (const Failure&) {
    job_.reset();
  }
}

bool ProxyRig::round() {
  std::vector<daemon::Incoming> frames;
  bool worked = link_table_.progress(frames, now_);
  for (daemon::Incoming& incoming : frames) {
    const auto header = daemon::load<frame::Header>(incoming.frame.data());
    if (header.job == kJob) guard([&] { job_->receive(header, std::move(incoming)); });
    if (header.job == kBystander) bystander_->receive(header, std::move(incoming));
  }
  guard([&] { worked |= job_->progress(); });
  worked |= bystander_->progress();
  if (has_broken_link_) job_.reset();
  require(is_filled(bystander_heap_->at(0), kBystanderBytes, kBystanderFill),
          "another job's heap has changed");
  return worked;
}

void ProxyRig::finish() {
  require(is_filled(bystander_ring_->view.data(), 2 * offsetof(impl::Ring, slots), {}),
          "another job's ring has changed");
  for (const std::byte* margin : margins_)
    require(is_filled(margin, kMargin, {}), "bytes next to a job's memory have changed");

  const impl::Command get{.opcode = impl::Opcode::get,
                          .payload_mode = impl::PayloadMode::staged,
                          .remote = {Region::host_heap, 0},
                          .bytes = 8};
  impl::Ring& ring = bystander_ring_->ring();
  ring.slots[0] = impl::pack(get, impl::Ring::mark(0));
  for (int rounds = 0; rounds < 3; ++rounds) round();
  require(ring.completed == 1 && is_filled(reinterpret_cast<std::byte*>(ring.staging[0]), 8, kBystanderFill),
          "another job is no longer served");
}

}  // namespace farheap::fuzz
