// HTTP on loopback, and Prometheus's text format, as far as tests need them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/descriptor.hpp"

namespace farheap::testing {

struct Response {
  int status = 0;  ///< 0 if nobody answered
  std::string head;
  std::string body;
};

/// `address` is numeric. Empty if nobody listens.
Descriptor connect_to(const std::string& address);
/// Sends the bytes as they are, and reads until the server hangs up.
Response send_request(const std::string& address, const std::string& request);
Response http_get(const std::string& address, const std::string& target);

class Scrape {
 public:
  using Labels = std::map<std::string, std::string>;

  explicit Scrape(std::string text);

  const std::string& text() const { return text_; }
  /// Of the series that have the name, with farheap_ before it, and at least those labels.
  std::vector<Labels> series(const std::string& name, const Labels& labels = {}) const;
  /// NaN if there are none, so that a series that is missing does not pass for 0.
  double sum(const std::string& name, const Labels& labels = {}) const;

 private:
  struct Sample {
    std::string name;
    Labels labels;
    double value;

    bool matches(const std::string& wanted, const Labels& least) const;
  };

  std::string text_;
  std::vector<Sample> samples_;
};

/// Waits for `before` to appear in a file, and returns what follows it up to one of the characters of `end`.
std::string await_in_file(const std::string& path, const std::string& before, const std::string& end = "\n");

}  // namespace farheap::testing
