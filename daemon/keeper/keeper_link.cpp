#include "daemon/keeper/keeper_link.hpp"

#include <sys/wait.h>

#include <cerrno>

#include "common/keeper_socket.hpp"
#include "daemon/keeper/keeper_start.hpp"

namespace farheap::daemon {

KeeperLink::KeeperLink(EventLoop& loop, SetupThread& closer, const Settings& settings, KeeperMode mode,
                       Listener listener)
    : loop_(loop),
      closer_(closer),
      settings_(settings),
      mode_(mode),
      listener_(std::move(listener)),
      path_(keeper_socket_for(settings.socket)) {}

void KeeperLink::restore() {
  if (mode_ == KeeperMode::none) return finish_restoring();
  connect();
}

void KeeperLink::put(const wire::KeptRegion& region, Memory memory, Done done) {
  if (mode_ == KeeperMode::none) return finish(std::move(done), std::nullopt);
  if (state_ == State::dropping_all || state_ == State::closed) {
    return finish(std::move(done),
                  Failure(Code::unavailable, "the daemon is stopping; try again once it is back"));
  }
  if (done && state_ == State::ready && !has(kept_key(region)) && regions_.size() >= capacity_) {
    return finish(std::move(done), Failure(Code::exhausted, "the daemon's keeper has room for ", capacity_,
                                           " regions; remove some, or raise its `ulimit -n`"));
  }
  const bool is_first = regions_.empty();
  const bool is_awaited = done != nullptr;
  regions_.insert_or_assign(kept_key(region), Kept{region, std::move(memory)});
  change(kept_key(region), std::move(done));
  if (is_first || is_awaited) reconnect();
}

void KeeperLink::drop(const RegionKey& key, Done done) {
  // A keeper that is not connected has ended, or is told when it lists the region.
  if (regions_.erase(key) == 0) return finish(std::move(done), std::nullopt);
  if (state_ != State::ready) dropped_.insert(key);
  if (state_ == State::disconnected) return finish(std::move(done), std::nullopt);
  change(key, std::move(done));
}

void KeeperLink::change(const RegionKey& key, Done done) {
  changes_.push_back({key, std::move(done), RunningClock::now() + settings_.heartbeat_limit});
  if (changes_.size() == 1) write();
}

void KeeperLink::drop_all() {
  const Failure stopping(Code::unavailable, "the daemon is stopping; try again once it is back");
  for (Change& unsent : std::exchange(changes_, {})) finish(std::move(unsent.done), stopping);
  regions_.clear();
  state_ = socket_ ? State::dropping_all : State::closed;
  if (state_ == State::closed) return;
  changes_.emplace_back();
  write();
}

void KeeperLink::reconnect() {
  if (state_ == State::disconnected && (!is_restored_ || !regions_.empty())) connect();
}

Descriptor KeeperLink::dial() const {
  Descriptor socket = create_packet_socket();
  const int error = connect_packet_socket(socket, path_);
  if (error == ENOENT || error == ECONNREFUSED) return {};
  if (error != 0) {
    throw Failure(error == EACCES ? Code::forbidden : Code::unavailable, "cannot connect to ", quote(path_),
                  ": ", describe_errno(error));
  }
  // A socket that systemd has made is root's until the keeper has started.
  if (const uid_t uid = peer_uid(socket); uid != geteuid() && uid != 0)
    throw Failure(Code::forbidden, "a process of uid ", uid, " listens on ", quote(path_));
  return socket;
}

void KeeperLink::connect() {
  try {
    socket_ = dial();
    if (!socket_ && !is_restored_) return finish_restoring();
    if (!socket_ && mode_ == KeeperMode::external)
      throw Failure(Code::unavailable, "no keeper listens on ", quote(path_));
    if (!socket_) {
      const Descriptor listening = listen_as_keeper(path_);
      socket_ = dial();
      children_.push_back(start_keeper(settings_, listening));
      has_started_keeper_ = true;
    }
    watch_.emplace(loop_, socket_.get(), [this] {
      write();
      if (socket_) read();
    });
    state_ = State::listing;
    connected_at_ = RunningClock::now();
  } catch (const Failure& failure) {
    socket_ = {};
    set_problem(failure.what());
    // Another user's keeper has nothing for this daemon.
    if (failure.code() == Code::forbidden && !is_restored_) finish_restoring();
  }
}

void KeeperLink::disconnect(const std::string& cause) {
  watch_.reset();
  socket_ = {};
  if (state_ == State::dropping_all) {
    state_ = State::closed;
    return changes_.clear();
  }
  state_ = State::disconnected;
  if (!regions_.empty()) set_problem(cause);
  for (const Change& unsent : changes_) {
    if (!has(unsent.key)) dropped_.insert(unsent.key);
  }
  // The next keeper gets every region, and first those for which somebody waits.
  std::erase_if(changes_, [](const Change& unsent) { return !unsent.done; });
  for (const auto& [key, kept] : regions_) changes_.push_back({key});
}

void KeeperLink::read() {
  try {
    const Delivery result = receive_packet(socket_, packet_);
    if (result == Delivery::closed) return disconnect("the keeper has ended");
    if (result == Delivery::would_block) return;
    wire::KeeperMessage message;
    if (!message.ParseFromString(packet_.bytes))
      throw Failure(Code::incompatible, "what listens on ", quote(path_), " is not a keeper");
    if (state_ == State::listing) on_list_message(message);
  } catch (const Failure& failure) {
    set_problem(failure.what());
    disconnect(failure.what());
  }
  packet_.attachment = {};
}

void KeeperLink::on_list_message(const wire::KeeperMessage& message) {
  if (message.has_hello()) {
    if (message.hello().version() != kKeeperVersion) {
      throw Failure(Code::incompatible, "the keeper at ", quote(path_), " speaks protocol ",
                    message.hello().version(), ", and release " FARHEAP_RELEASE " protocol ", kKeeperVersion,
                    "; run the daemon of the keeper's release, or end the keeper and its regions");
    }
    capacity_ = message.hello().capacity();
  }
  if (message.has_region() && !has(kept_key(message.region()))) adopt_region(message.region());
  if (message.end_of_list()) {
    state_ = State::ready;
    dropped_.clear();
    set_problem("");
    if (!is_restored_) finish_restoring();
    write();
  }
}

void KeeperLink::adopt_region(const wire::KeptRegion& region) {
  if (dropped_.contains(kept_key(region))) return changes_.push_back({kept_key(region)});
  if (!packet_.attachment) {
    return log::error("the daemon has no descriptor left for ", region.description(),
                      ", which stays in the keeper; raise `ulimit -n` and restart the daemon");
  }
  const Memory memory = closer_.keep(std::make_unique<std::vector<Piece>>());
  memory->push_back({std::move(packet_.attachment), 0});
  regions_[kept_key(region)] = {region, memory};
  listener_.on_region(region, memory);
}

void KeeperLink::finish_restoring() {
  is_restored_ = true;
  listener_.on_restored();
}

void KeeperLink::write() {
  if (state_ != State::ready && state_ != State::dropping_all) return;
  for (; !changes_.empty(); changes_.pop_front()) {
    const RegionKey key = changes_.front().key;
    const auto kept = regions_.find(key);
    wire::KeeperMessage message;
    if (state_ == State::dropping_all) {
      message.set_drop_all(true);
    } else if (kept != regions_.end()) {
      *message.mutable_region() = kept->second.region;
    } else {
      message.mutable_drop()->set_owner(key.first);
      message.mutable_drop()->set_id(key.second);
    }
    const int memory = message.has_region() ? kept->second.memory->front().memory.get() : -1;
    const Delivery result = send_packet(socket_, message.SerializeAsString(), memory);
    if (result == Delivery::closed) return disconnect("the keeper has ended");
    if (result == Delivery::would_block) break;
    finish(std::move(changes_.front().done), std::nullopt);
  }
  watch_->wait_for(true, !changes_.empty());
}

void KeeperLink::finish(Done done, const std::optional<Failure>& failure) {
  if (done) loop_.post([done = std::move(done), failure] { done(failure); });
}

void KeeperLink::reap_children() {
  std::erase_if(children_, [](pid_t child) { return waitpid(child, nullptr, WNOHANG) != 0; });
}

void KeeperLink::tick() {
  reap_children();
  const RunningClock::TimePoint now = RunningClock::now();
  const std::string silence = cat("the keeper at ", quote(path_), " does not answer");
  if (state_ == State::listing && now - connected_at_ > settings_.heartbeat_limit) set_problem(silence);

  for (Change& unsent : changes_) {
    if (!unsent.done || now < unsent.deadline) continue;
    finish(std::exchange(unsent.done, nullptr),
           Failure(Code::unavailable, problem_.empty() ? silence : problem_,
                   "; the daemon needs its keeper to hold regions through a restart, so check that process"));
  }
  // Hanging up ends a keeper that has no region.
  if (state_ == State::ready && regions_.empty() && changes_.empty()) disconnect("");
  if (state_ == State::disconnected && regions_.empty()) {
    for (Change& unsent : std::exchange(changes_, {})) finish(std::move(unsent.done), std::nullopt);
  }
}

bool KeeperLink::is_flushed() {
  reap_children();
  if (state_ == State::closed) return children_.empty();
  if (state_ == State::dropping_all) return false;
  if (state_ == State::disconnected) return regions_.empty();
  return changes_.empty();
}

std::vector<std::string> KeeperLink::describe_regions() const {
  std::vector<std::string> descriptions;
  descriptions.reserve(regions_.size());
  for (const auto& [key, kept] : regions_) descriptions.push_back(kept.region.description());
  return descriptions;
}

void KeeperLink::set_problem(const std::string& problem) {
  if (problem == problem_) return;
  problem_ = problem;
  if (problem.empty()) return log::info("the daemon has a keeper again");
  log::warning(problem, is_restored_ ? "; until there is a keeper, a crash would lose the published regions"
                                     : "; named regions wait for it");
}

}  // namespace farheap::daemon
