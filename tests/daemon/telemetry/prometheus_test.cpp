// A real Prometheus and its promtool, against the daemons, the rules and the dashboard.
#include <fcntl.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/daemon/telemetry/watched_cluster.hpp"

namespace farheap::testing {
namespace {

using Json = nlohmann::json;

constexpr const char* kRules = FARHEAP_SOURCE "/deploy/prometheus/rules.yml";

/// Its two outputs come as one. Throws if it is not installed.
Outcome promtool(std::vector<std::string> arguments, const std::string& input = "") {
  const Scratch scratch;
  const Descriptor in(open(scratch.write("in", input).c_str(), O_RDONLY | O_CLOEXEC));
  const Descriptor out(open(scratch.write("out", "").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  arguments.insert(arguments.begin(), "promtool");
  cli::Process process(cli::Launch{
      arguments, {}, {{STDIN_FILENO, in.get()}, {STDOUT_FILENO, out.get()}, {STDERR_FILENO, out.get()}}});
  const int code = process.wait(kTestTimeout).value_or(cli::Exit{-1, 0}).code;
  return {code, read_file(scratch.path("out"))};
}

class Prometheus : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      promtool({"--version"});
    } catch (const Failure&) {
      GTEST_SKIP() << "Prometheus is not installed";
    }
  }

  void start(const WatchedCluster& cluster) {
    const Json targets = Json::array({cluster.metrics_address(0), cluster.metrics_address(1)});
    const Json settings{
        {"global", {{"scrape_interval", "1s"}, {"evaluation_interval", "1s"}}},
        {"rule_files", {kRules}},
        {"scrape_configs", {{{"job_name", "farheap"}, {"static_configs", {{{"targets", targets}}}}}}}};
    const Descriptor log(open(scratch_.write("log", "").c_str(), O_WRONLY | O_CLOEXEC));
    process_.emplace(
        cli::Launch{{"prometheus", "--config.file=" + scratch_.write("settings.yml", settings.dump()),
                     "--storage.tsdb.path=" + scratch_.path("data"), "--web.listen-address=127.0.0.1:0"},
                    {},
                    {{STDERR_FILENO, log.get()}}});
    address_ = await_in_file(scratch_.path("log"), "\"Listening on\" address=", " \n");
  }

  /// Null unless the call succeeds.
  Json call(const std::string& target) const {
    const Response response = http_get(address_, "/api/v1/" + target);
    return response.status == 200 ? Json::parse(response.body).at("data") : Json();
  }

  /// Waits until the query gives some series whose values all meet the condition.
  void await(const std::string& query, const std::function<bool(double)>& condition) const {
    std::string target = "query?query=";
    for (const char c : query) target += cat('%', hex(0x100U | static_cast<unsigned char>(c)).substr(3));
    Json data;
    const auto is_met = [&](const Json& series) {
      return condition(std::stod(series.at("value").at(1).get<std::string>()));
    };
    const auto all_are_met = [&] {
      data = call(target);
      return !data.is_null() && !data["result"].empty() &&
             std::all_of(data["result"].begin(), data["result"].end(), is_met);
    };
    ASSERT_TRUE(eventually(all_are_met, 100ms)) << query << " gives " << data;
  }

  void await(const std::string& query, double value) const {
    await(query, [&](double found) { return found == value; });
  }

 private:
  Scratch scratch_;
  std::optional<cli::Process> process_;
  std::string address_;
};

/// As Grafana would send them with every variable at "All".
std::vector<std::string> dashboard_queries() {
  const Json dashboard = Json::parse(read_file(FARHEAP_SOURCE "/deploy/grafana/farheap.json"));
  std::map<std::string, std::string> values{{"$__rate_interval", "5m"}, {"$__range", "1h"}};
  std::vector<std::string> queries;
  for (const Json& variable : dashboard.at("templating").at("list")) {
    if (variable.at("type") != "query") continue;
    values[cat('$', variable.at("name").get<std::string>())] = variable.at("allValue");
    const std::string call = variable.at("query");  // label_values(SERIES, LABEL)
    const std::size_t open = call.find('(') + 1;
    const std::size_t comma = call.rfind(", ");
    queries.push_back(cat("label_replace(", call.substr(open, comma - open), R"(, "has", "it", ")",
                          call.substr(comma + 2, call.size() - comma - 3), R"(", ".+") and on (has) )",
                          R"(label_replace(vector(1), "has", "it", "", ""))"));
  }
  for (const Json& panel : dashboard.at("panels")) {
    EXPECT_EQ(panel.contains("targets"), panel.at("type") != "row") << panel.at("title");
    for (const Json& target : panel.value("targets", Json::array())) queries.push_back(target.at("expr"));
  }
  for (std::string& query : queries) {
    for (const auto& [name, value] : values) {
      for (std::size_t at = 0; (at = query.find(name, at)) != std::string::npos;)
        query.replace(at, name.size(), value);
    }
  }
  return queries;
}

TEST_F(Prometheus, ScrapesTwoDaemonsDuringAJob) {
  constexpr std::size_t kPut = 5 * kMiB + 8;
  constexpr std::size_t kGot = 1000;
  constexpr int kGets = 300;
  const WatchedCluster cluster(2);
  start(cluster);
  const Marks marks;
  auto ranks = cluster.start(2, [&](Options options) {
    options.name = "a \"b\" \\ {c}\n\xff é";
    Job job = join(options);
    const auto heap = job.allocate<char>(2 * kPut, Memory::host);
    marks.await("send");
    for (int i = 0; i < kGets; ++i) job.get(heap.data(), heap.data() + kPut, kGot, 1 - job.rank());
    for (int i = 0; i <= job.rank(); ++i) job.put(heap.data() + kPut, heap.data(), kPut, 1 - job.rank());
    job.quiet();
    marks.await("leave");
    job.leave();
  });
  ASSERT_NO_FATAL_FAILURE(await("count(farheap_job_ranks)", 2));
  marks.set("send");

  const std::string job = R"(job_name="a \"b\" \\ {c}\\x0a\\xff é")";
  await(cat("farheap_job_data_bytes_total{", job, R"(, node="node-0", operation="put"})"), kPut);
  await(cat("farheap_job_data_bytes_total{", job, R"(, node="node-1", operation="put"})"), 2 * kPut);
  await(R"(sum(farheap_data_bytes_total{operation="get"}))", kGot * kGets * 2);
  await(R"(sum(farheap_nic_bytes_total{direction="sent"}) - sum(farheap_data_bytes_total))",
        [](double headers) { return headers > 0 && headers < 256 * 1000; });
  await(
      R"(sum(farheap_peer_bytes_total{direction="sent"}) - sum(farheap_nic_bytes_total{direction="received"}))",
      0);

  const std::vector<std::string> queries = dashboard_queries();
  EXPECT_GT(queries.size(), 20);
  for (const std::string& query : queries)
    ASSERT_NO_FATAL_FAILURE(await(query, [](double value) { return std::isfinite(value); }));
  EXPECT_TRUE(eventually([&] {
    const Json rules = call("rules").at("groups").at(0).at("rules");
    return std::all_of(rules.begin(), rules.end(), [](const Json& rule) {
      return rule.at("health") == "ok" && rule.at("state") != "firing";
    });
  })) << call("rules");
  for (const int node : {0, 1}) {
    const Outcome lint = promtool({"check", "metrics"}, cluster.scrape_when(node, "jobs", {}, 1).text());
    EXPECT_EQ(lint.code, 0);
    EXPECT_EQ(lint.out, "");
  }

  marks.set("leave");
  expect_success(ranks);
  await(R"(absent({__name__=~"farheap_job_.*"}))", 1);
  await(R"(sum(farheap_data_bytes_total{operation="get"}))", kGot * kGets * 2);
}

TEST_F(Prometheus, EveryRuleIsValidTestedAndInTheRunbook) {
  const char* tests = FARHEAP_SOURCE "/deploy/prometheus/rules_test.yml";
  for (const Outcome& outcome : {promtool({"check", "rules", kRules}), promtool({"test", "rules", tests})})
    EXPECT_EQ(outcome.code, 0) << outcome.out;

  const std::string cases = read_file(tests);
  const std::string manual = read_file(FARHEAP_SOURCE "/docs/metrics.md");
  std::istringstream words(read_file(kRules));
  int alerts = 0;
  for (std::string word; words >> word;) {
    if (word != "alert:" || !(words >> word)) continue;
    ++alerts;
    EXPECT_NE(cases.find(cat("alertname: ", word, '\n')), std::string::npos) << word;
    EXPECT_NE(manual.find(cat("\n### ", word, '\n')), std::string::npos) << word;
  }
  EXPECT_GT(alerts, 0);
}

}  // namespace
}  // namespace farheap::testing
