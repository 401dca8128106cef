#include "tests/daemon/telemetry/scraping.hpp"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "daemon/base/host_port.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {

Descriptor connect_to(const std::string& address) {
  const auto [host, port] = daemon::HostPort::parse(address);
  const addrinfo wanted{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), cat(port).c_str(), &wanted, &found) != 0)
    throw Failure(Code::invalid_argument, address, " is not numeric");
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  auto stream = Descriptor::checked(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
  const timeval timeout{.tv_sec = kTestTimeout.count()};
  setsockopt(stream.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  return connect(stream.get(), found->ai_addr, found->ai_addrlen) == 0 ? std::move(stream) : Descriptor();
}

Response send_request(const std::string& address, const std::string& request) {
  const Descriptor stream = connect_to(address);
  if (!stream) return {};
  send(stream.get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::string bytes;
  std::array<char, 4096> piece{};
  for (ssize_t got = 0; (got = read(stream.get(), piece.data(), piece.size())) > 0;)
    bytes.append(piece.data(), got);
  const std::size_t gap = bytes.find("\r\n\r\n");
  if (gap == std::string::npos) return {};
  return {std::stoi(bytes.substr(bytes.find(' '))), bytes.substr(0, gap), bytes.substr(gap + 4)};
}

Response http_get(const std::string& address, const std::string& target) {
  return send_request(address, cat("GET ", target, " HTTP/1.0\r\n\r\n"));
}

/// Every series of the daemon has labels.
Scrape::Scrape(std::string text) : text_(std::move(text)) {
  std::istringstream lines(text_);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('#')) continue;
    std::istringstream words(line);
    Sample& sample = samples_.emplace_back();
    std::getline(words, sample.name, '{');
    for (std::string key; std::getline(words, key, '=');) {
      words >> std::quoted(sample.labels[key]);
      if (words.get() == '}') break;
    }
    EXPECT_TRUE(words >> sample.value) << line;
  }
}

bool Scrape::Sample::matches(const std::string& wanted, const Labels& least) const {
  return name == "farheap_" + wanted &&
         std::includes(labels.begin(), labels.end(), least.begin(), least.end());
}

std::vector<Scrape::Labels> Scrape::series(const std::string& name, const Labels& labels) const {
  std::vector<Labels> found;
  for (const Sample& sample : samples_) {
    if (sample.matches(name, labels)) found.push_back(sample.labels);
  }
  return found;
}

double Scrape::sum(const std::string& name, const Labels& labels) const {
  double sum = NAN;
  for (const Sample& sample : samples_) {
    if (sample.matches(name, labels)) sum = sample.value + (std::isnan(sum) ? 0 : sum);
  }
  return sum;
}

std::string await_in_file(const std::string& path, const std::string& before, const std::string& end) {
  std::string text;
  const bool has_come = eventually([&] {
    text = read_file(path);
    const std::size_t found = text.find(before);
    if (found == std::string::npos) return false;
    const std::size_t start = found + before.size();
    const std::size_t stop = text.find_first_of(end, start);
    if (stop != std::string::npos) text = text.substr(start, stop - start);
    return stop != std::string::npos;
  });
  if (!has_come) throw Failure(Code::timed_out, quote(before), " is not in: ", text);
  return text;
}

}  // namespace farheap::testing
