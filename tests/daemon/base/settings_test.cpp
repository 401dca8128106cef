// The daemon's settings: their order of precedence, and what each mistake is told.
#include "daemon/base/settings.hpp"

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {
namespace {

TEST(Settings, FlagsWinOverVariablesOverTheFileOverDefaults) {
  const Scratch scratch;
  const std::string file =
      scratch.write("settings.toml",
                    "\xef\xbb\xbf# saved on Windows\r\nversion = 1\r\nnode = \"from-file\"\r\n"
                    "workers = 2\r\nmax_heap = \"1.5g\"\r\ninsecure = true\r\n");
  cli::Process process(checked([&] {
    setenv("FARHEAP_NODE", "from-variable", 1);
    setenv("FARHEAP_WORKERS", "3", 1);
    const daemon::Settings settings = daemon::load_settings({{"node", "from-flag"}}, file);
    EXPECT_EQ(settings.node, "from-flag");
    EXPECT_EQ(settings.workers, 3);
    EXPECT_EQ(settings.max_heap, 1536 * kMiB);
    EXPECT_TRUE(settings.insecure);
    EXPECT_EQ(settings.heartbeat_limit, 5s);
  }));
  expect_success(process);
}

TEST(Settings, AMistakeInTheFileIsNamedWithItsLine) {
  const Scratch scratch;
  const auto expect_refusal = [&](const std::string& contents, const std::vector<std::string>& words) {
    const Outcome outcome =
        run_program({"farheapd", "--check", "--config", scratch.write("f.toml", contents)});
    EXPECT_NE(outcome.code, 0);
    expect_words(outcome.err, words);
  };
  expect_refusal("\nhartbeat_limit = \"1s\"", {"line 2", "no setting 'hartbeat_limit'", "heartbeat_limit"});
  expect_refusal("max_heap = \"20kk\"", {"line 1: max_heap: '20kk' is not a size"});
  expect_refusal("progress = \"fast\"", {"adaptive, polling, blocking"});
  expect_refusal("node = gpu-7", {"line 1", "key = \"value\""});
  expect_refusal("[daemon]\nnode = \"a\"", {"line 1", "no sections"});
  expect_refusal(R"(node = "a\nb")", {R"('a\x0ab')"});
  expect_refusal("version = 2", {"version = 1 only"});
  expect_refusal(std::string("\xff\xfen\0", 4), {"UTF-16"});
  expect_refusal(std::string(100000, '#'), {"limit of 64 KiB"});
  std::string nested = "a";
  while (nested.size() < 60000) nested += ".a";
  expect_refusal(nested + "=1", {"dots"});
  expect_words(run_program({"farheapd", "--config", scratch.path("missing")}).err,
               {"missing", "No such file"});
}

TEST(Settings, AMistakeElsewhereIsNamedWithItsSource) {
  expect_words(run_program({"farheapd", "--check"}, {{"FARHEAP_WORKERS", "0"}}).err,
               {"FARHEAP_WORKERS: '0'"});
  expect_words(run_program({"farheapd", "--listen", "7480"}).err, {"--listen: '7480' is not HOST:PORT"});
  expect_words(run_program({"farheapd", "--registry", "a:1"}).err, {"add --listen"});
  expect_words(run_program({"farheapd", "--listen", "0.0.0.0:0"}).err,
               {"one of this machine's", "127.0.0.1 (lo)", "--advertise"});
  expect_words(run_program({"farheapd", "--listen", "127.0.0.1:0", "--interface", "nic9"}).err,
               {"unencrypted", "--insecure"});
  EXPECT_EQ(run_program({"farheapd", "--no-such-flag"}).code, 2);
}

TEST(Settings, AMistakeInAClustersAddressesIsNamed) {
  const auto expect_refusal = [](const std::string& flag, const std::vector<std::string>& words) {
    const Outcome outcome = run_program({"farheapd", "--check", "--listen=127.0.0.1:0", flag});
    EXPECT_EQ(outcome.code, 2) << flag;
    expect_words(outcome.err, words);
  };
  expect_refusal("--advertise=0.0.0.0", {"--advertise", "leads nowhere"});
  expect_refusal("--advertise=[0::0]:7480", {"leads nowhere"});
  expect_refusal("--advertise=[fd00:::1]:7480", {"is not HOST:PORT"});
  expect_refusal("--registry=https://a:2379", {"is not etcd://HOST:PORT", "--etcd-tls-dir"});
  expect_refusal("--registry=etcd://a:2379,b", {"'b' is not HOST:PORT"});
  expect_refusal("--registry=etcd://", {"is not HOST:PORT"});
  expect_refusal("--registry=etcd://a:2379/x y", {"the prefix '/x y'"});
  expect_refusal("--etcd-tls-dir=x", {"the registry is not etcd"});
  expect_words(run_program({"farheapd", "--check", "--advertise=a"}).err, {"add --listen"});
}

TEST(Settings, TheHelpListsEverySetting) {
  const std::string help = run_program({"farheapd", "--help"}).out;
  for (const daemon::Setting& setting : daemon::schema()) expect_words(help, {setting.flag()});
}

}  // namespace
}  // namespace farheap::testing
