#include "tests/harness/account.hpp"

#include <sys/socket.h>

#include <csignal>

#include "common/environment.hpp"
#include "common/packet_socket.hpp"

namespace farheap::testing {

Account::Account(uid_t uid) {
  std::filesystem::permissions(path(""), std::filesystem::perms{0755});
  for (const char* name : {"run", "home"}) {
    std::filesystem::create_directory(path(name));
    std::filesystem::permissions(path(name), std::filesystem::perms::owner_all);
    EXPECT_EQ(chown(path(name).c_str(), uid, -1), 0);
  }
}

Account::~Account() {
  for (const std::string& socket : sockets()) {
    if (const pid_t daemon = process_at(socket)) kill(daemon, SIGTERM);
  }
  EXPECT_TRUE(eventually([&] { return daemon_files().empty(); })) << ::testing::PrintToString(daemon_files());
  EXPECT_EQ(log().find("Sanitizer"), std::string::npos);
  if (::testing::Test::HasFailure()) std::cerr << log();
}

Account::Variables Account::variables(Variables more) const {
  more.insert({{"XDG_RUNTIME_DIR", path("run")}, {"HOME", path("home")}, {"FARHEAP_JOIN_TIMEOUT", "60s"}});
  return more;
}

void Account::log_in(const Variables& more) const {
  for (const auto& [name, value] : variables(more)) setenv(name.c_str(), value.c_str(), 1);
}

std::vector<std::string> Account::sockets() const {
  std::vector<std::string> sockets;
  for (const std::string& name : daemon_files()) {
    if (name.ends_with(".sock")) sockets.push_back(cat(daemon_directory(), '/', name));
  }
  return sockets;
}

std::vector<std::string> Account::daemon_files() const {
  std::vector<std::string> names;
  std::error_code none;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(daemon_directory(), none)) {
    if (file.filename() != "log") names.push_back(file.filename());
  }
  return names;
}

std::string Account::log() const { return read_file(daemon_directory() + "/log"); }

pid_t process_at(const std::string& socket) {
  const Descriptor connection = create_packet_socket();
  return connect_packet_socket(connection, socket) == 0 ? peer_pid(connection) : 0;
}

void pass_a_word_round(Job& job) {
  const auto received = job.allocate<int>(1, Memory::host);
  const int word = 100 + job.rank();
  job.put(received.data(), &word, 1, (job.rank() + 1) % job.size());
  job.barrier();
  EXPECT_EQ(received[0], 100 + (job.rank() + job.size() - 1) % job.size());
}

bool has_system_daemon() { return find_persistent_daemon().has_value(); }

}  // namespace farheap::testing
