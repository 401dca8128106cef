#include "daemon/keeper/keeper.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>

#include "common/keeper_socket.hpp"
#include "common/packet_socket.hpp"
#include "daemon/base/event_loop.hpp"
#include "daemon/keeper/keeper_start.hpp"
#include "daemon/keeper/protocol.hpp"

namespace farheap::daemon {
namespace {

/// The keeper's listening socket, and the file that names it.
class KeeperSocket {
 public:
  KeeperSocket(std::string path, KeeperStart start)
      : path_(std::move(path)),
        owns_file_(start != KeeperStart::by_systemd && !path_.starts_with('@')),
        socket_(start == KeeperStart::by_operator ? listen_as_keeper(path_)
                                                  : Descriptor(kKeeperSocketDescriptor)),
        file_(named_file()) {
    fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
    // Listening again makes this process the one whose id and user the kernel tells to a daemon.
    if (listen(socket_.get(), SOMAXCONN) != 0) throw_errno("listen on the keeper's socket");
  }
  KeeperSocket(const KeeperSocket&) = delete;
  KeeperSocket& operator=(const KeeperSocket&) = delete;
  ~KeeperSocket() {
    if (owns_file_ && !has_lost_file()) unlink(path_.c_str());
  }

  const Descriptor& descriptor() const { return socket_; }
  bool has_lost_file() const { return owns_file_ && (file_ == FileId() || named_file() != file_); }
  /// Throws, and changes nothing, if it cannot bind the path.
  void listen_again() {
    socket_ = listen_as_keeper(path_);
    file_ = named_file();
  }

 private:
  using FileId = std::pair<dev_t, ino_t>;

  FileId named_file() const {
    struct stat status {};
    lstat(path_.c_str(), &status);
    return {status.st_dev, status.st_ino};
  }

  std::string path_;
  bool owns_file_;
  Descriptor socket_;
  FileId file_;
};

std::uint64_t keeper_capacity() {
  constexpr rlim_t kOwnDescriptors = 16;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur - std::min(limit.rlim_cur, kOwnDescriptors);
}

/// The keeper reads one daemon's connection to the end before it accepts the next. So whatever a daemon has
/// written to its socket reaches the next daemon, even if the first daemon crashes at once.
class Keeper {
 public:
  Keeper(EventLoop& loop, const std::string& path, KeeperStart start)
      : loop_(loop), start_(start), socket_(path, start) {
    await_daemon();
  }

  void tick();
  void drop_all(std::string_view cause);

 private:
  struct Entry {
    wire::KeptRegion region;
    Descriptor memory;
  };

  void await_daemon();
  void accept();
  void send_list();
  void read();
  void apply(const wire::KeeperMessage& message);
  Delivery send(const wire::KeeperMessage& message, int attachment = -1) const {
    return send_packet(daemon_, message.SerializeAsString(), attachment);
  }

  EventLoop& loop_;
  KeeperStart start_;
  Descriptor daemon_;  // closed last, since a daemon that stops for good waits for that
  KeeperSocket socket_;
  std::map<RegionKey, Entry> regions_;
  std::optional<RegionKey> next_to_list_;  // empty once the daemon has the whole list
  std::optional<EventLoop::Watch> watch_;  // on `daemon_` if there is one, and else on `socket_`
  Packet packet_;
};

void Keeper::await_daemon() {
  watch_.emplace(loop_, socket_.descriptor().get(), [this] { accept(); });
  daemon_ = {};
  accept();
}

void Keeper::accept() {
  Descriptor connection;
  do {
    connection =
        Descriptor(accept4(socket_.descriptor().get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  } while (connection && peer_uid(connection) != geteuid());
  if (!connection) {
    if (regions_.empty() && start_ != KeeperStart::by_operator) loop_.post([this] { tick(); });
    return;
  }
  daemon_ = std::move(connection);
  wire::KeeperMessage message;
  message.mutable_hello()->set_version(kKeeperVersion);
  message.mutable_hello()->set_capacity(keeper_capacity());
  send(message);
  next_to_list_ = RegionKey();
  watch_.emplace(loop_, daemon_.get(), [this] {
    if (next_to_list_) send_list();
    read();
  });
  watch_->wait_for(true, true);
}

void Keeper::send_list() {
  wire::KeeperMessage message;
  Delivery result = Delivery::done;
  for (auto entry = regions_.lower_bound(*next_to_list_); entry != regions_.end(); ++entry) {
    next_to_list_ = entry->first;
    *message.mutable_region() = entry->second.region;
    result = send(message, entry->second.memory.get());
    if (result != Delivery::done) break;
  }
  message.set_end_of_list(true);
  if (result == Delivery::done) result = send(message);
  if (result == Delivery::would_block) return;
  if (result == Delivery::closed) shutdown(daemon_.get(), SHUT_RDWR);
  next_to_list_.reset();
  watch_->wait_for(true, false);
}

void Keeper::read() {
  try {
    const Delivery result = receive_packet(daemon_, packet_);
    if (result == Delivery::would_block) return;
    if (result == Delivery::done) {
      wire::KeeperMessage message;
      if (!message.ParseFromString(packet_.bytes))
        throw Failure(Code::invalid_argument, "a message is not in the keeper's protocol");
      packet_.check_attachment();
      return apply(message);
    }
  } catch (const Failure& failure) {
    log::error("the keeper hangs up on its daemon: ", failure.what());
  }
  packet_.attachment = {};
  await_daemon();
}

/// An unknown message, which a later release may send, is ignored.
void Keeper::apply(const wire::KeeperMessage& message) {
  Descriptor memory = std::move(packet_.attachment);
  if (message.has_region() && memory)
    regions_.insert_or_assign(kept_key(message.region()), Entry{message.region(), std::move(memory)});
  if (message.has_drop()) regions_.erase(kept_key(message.drop()));
  if (message.drop_all()) {
    regions_.clear();
    if (start_ != KeeperStart::by_operator) return loop_.stop();
    await_daemon();
  }
}

void Keeper::tick() {
  if (socket_.has_lost_file()) {
    if (!daemon_) watch_.reset();
    try {
      socket_.listen_again();
    } catch (const Failure& failure) {
      if (!daemon_) drop_all(cat("no daemon can reach the keeper, which ", failure.what()));
    }
    if (!daemon_ && socket_.has_lost_file()) return loop_.stop();
    if (!daemon_) await_daemon();
  }
  if (daemon_) return;  // The daemon removes the regions that expire.

  std::erase_if(regions_, [](const auto& entry) {
    const wire::KeptRegion& region = entry.second.region;
    const bool is_over = has_expired(region.expires_unix_ns());
    if (is_over) log::info(region.description(), " has expired");
    return is_over;
  });
  if (regions_.empty() && start_ != KeeperStart::by_operator) loop_.stop();
}

void Keeper::drop_all(std::string_view cause) {
  std::vector<std::string> descriptions;
  descriptions.reserve(regions_.size());
  for (const auto& [key, entry] : regions_) descriptions.push_back(entry.region.description());
  log_dropped_regions(cause, descriptions);
  if (daemon_ && !regions_.empty())
    log::warning("the daemon still has these regions, and gives them to the next keeper if it goes on");
  regions_.clear();
}

}  // namespace

void run_keeper(const Settings& settings, KeeperStart start, const Descriptor& signals) {
  prctl(PR_SET_NAME, kKeeperProgramName);
  const Descriptor launcher(launcher_pipe().value_or(-1));
  EventLoop loop;
  Keeper keeper(loop, keeper_socket_for(settings.socket), start);
  if (chdir("/") != 0) throw_errno("change to the root directory");

  const EventLoop::Watch on_signal(loop, signals.get(), [&] {
    signalfd_siginfo signal{};
    if (read(signals.get(), &signal, sizeof signal) > 0 && signal.ssi_signo != SIGHUP) loop.stop();
  });
  std::optional<EventLoop::Watch> on_launcher_end;
  if (launcher) on_launcher_end.emplace(loop, launcher.get(), [&] { loop.stop(); });
  loop.run(std::chrono::seconds(1), [&] { keeper.tick(); });
  keeper.drop_all("the keeper is stopping");
}

}  // namespace farheap::daemon
