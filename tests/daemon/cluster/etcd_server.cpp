#include "tests/daemon/cluster/etcd_server.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <openssl/evp.h>

#include <nlohmann/json.hpp>

#include "daemon/base/host_port.hpp"

namespace farheap::testing {
namespace {

using Json = nlohmann::json;

auto resolve(const daemon::HostPort& address) {
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.host.c_str(), cat(address.port).c_str(), &wanted, &found) != 0)
    throw Failure(Code::invalid_argument, address.text(), " is not numeric");
  return std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>(found, freeaddrinfo);
}

/// `coder` is OpenSSL's, to or from base 64. No text here ends with a zero byte.
std::string recode(const std::string& text, int (*coder)(unsigned char*, const unsigned char*, int)) {
  std::string result(2 * text.size() + 8, '\0');
  coder(reinterpret_cast<unsigned char*>(result.data()), reinterpret_cast<const unsigned char*>(text.data()),
        static_cast<int>(text.size()));
  return result.erase(result.find_last_not_of('\0') + 1);
}

std::string encoded(const std::string& text) { return recode(text, EVP_EncodeBlock); }

}  // namespace

bool EtcdServer::installed() {
  try {
    const Descriptor nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
    return cli::Process(cli::Launch{{"etcd", "--version"}, {}, {{STDOUT_FILENO, nowhere.get()}}})
        .wait(kTestTimeout)
        .has_value();
  } catch (const Failure&) {
    return false;
  }
}

EtcdServer::EtcdServer(const std::string& host, std::string tls_dir)
    : clients_(host), tls_dir_(std::move(tls_dir)) {
  start();
}

void EtcdServer::start() {
  const std::string clients = cat(tls_dir_.empty() ? "http://" : "https://", address());
  const std::string members = "http://" + members_.address();
  Words command{"etcd",
                "--data-dir=" + scratch_.path("data"),
                "--listen-client-urls=" + clients,
                "--advertise-client-urls=" + clients,
                "--listen-peer-urls=" + members,
                "--initial-advertise-peer-urls=" + members,
                "--initial-cluster=default=" + members,
                "--unsafe-no-fsync",  // a disk that is busy with a build can take longer than a lease
                "--heartbeat-interval=10",
                "--election-timeout=100"};
  if (!tls_dir_.empty()) {
    command.insert(command.end(),
                   {"--client-cert-auth", cat("--trusted-ca-file=", tls_dir_, "/ca.crt"),
                    cat("--cert-file=", tls_dir_, "/tls.crt"), cat("--key-file=", tls_dir_, "/tls.key")});
  }
  const Descriptor log(open(scratch_.write("log", "").c_str(), O_WRONLY | O_CLOEXEC));
  process_.emplace(cli::Launch{command, {}, {{STDOUT_FILENO, log.get()}, {STDERR_FILENO, log.get()}}});
}

std::string EtcdServer::post(const std::string& path, const std::string& body) const {
  const auto server = resolve(daemon::HostPort::parse(address()));
  const std::string request =
      cat("POST ", path, " HTTP/1.0\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
  std::string response;
  EXPECT_TRUE(eventually([&] {
    const Descriptor stream(socket(server->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connect(stream.get(), server->ai_addr, server->ai_addrlen) != 0) return false;
    send(stream.get(), request.data(), request.size(), MSG_NOSIGNAL);
    response.clear();
    std::array<char, 4096> piece{};
    for (ssize_t got = 0; (got = read(stream.get(), piece.data(), piece.size())) > 0;)
      response.append(piece.data(), got);
    return response.starts_with("HTTP/1.0 200");
  })) << response
      << read_file(scratch_.path("log"));
  return response.substr(response.find("\r\n\r\n"));
}

std::map<std::string, std::string> EtcdServer::entries() const {
  const std::string everything = encoded(std::string(1, '\0'));
  const Json found =
      Json::parse(post("/v3/kv/range", Json{{"key", everything}, {"range_end", everything}}.dump()));
  std::map<std::string, std::string> entries;
  for (const Json& entry : found.value("kvs", Json::array()))
    entries[recode(entry.at("key"), EVP_DecodeBlock)] = recode(entry.at("value"), EVP_DecodeBlock);
  return entries;
}

void EtcdServer::put(const std::string& key, const std::string& value) const {
  post("/v3/kv/put", Json{{"key", encoded(key)}, {"value", encoded(value)}}.dump());
}

void EtcdServer::erase(const std::string& key) const {
  post("/v3/kv/deleterange", Json{{"key", encoded(key)}}.dump());
}

}  // namespace farheap::testing
