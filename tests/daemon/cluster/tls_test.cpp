// `farheap certs`, and daemons that use certificates: good ones, bad ones, and ones that change.
#include <sys/stat.h>

#include "common/openssl.hpp"
#include "tests/daemon/cluster/daemons.hpp"

namespace farheap::testing {
namespace {

namespace fs = std::filesystem;

class Tls : public Daemons {
 protected:
  Tls() { make_certificates("certs", {"a", "b", "c"}); }

  /// `directory` is in the scratch; if it is empty, the daemon has no TLS. Returns its address.
  std::string start_node(const std::string& name, const std::string& directory,
                         const std::string& registry = "", Words flags = {}) {
    flags.insert(flags.end(), {"--node", name, "--listen=127.0.0.1:0", "--heartbeat-limit=1s"});
    if (!directory.empty()) flags.push_back("--tls-dir=" + scratch_.path(directory));
    if (!registry.empty()) flags.push_back("--registry=" + registry);
    return start(name, flags).daemon.listen();
  }

  std::string read(const std::string& name) const { return read_file(scratch_.path(name)); }
  openssl::Certificate certificate(const std::string& name) const {
    return std::move(openssl::parse_certificates(read(name), name).front());
  }
  openssl::Key key(const std::string& name) const { return openssl::parse_key(read(name), name); }

  /// Changes a certificate, and has the key in `signer` sign it again.
  void alter(const std::string& name, const std::function<void(X509*)>& change,
             const std::string& signer = "certs/ca.key") const {
    const openssl::Certificate altered = certificate(name);
    change(altered.get());
    ASSERT_GT(X509_sign(altered.get(), key(signer).get(), EVP_sha256()), 0);
    const openssl::Bio text(BIO_new(BIO_s_mem()));
    PEM_write_bio_X509(text.get(), altered.get());
    scratch_.write(name, openssl::contents_of(text));
  }

  /// From and until, in seconds from now.
  void set_dates(const std::string& name, long from, long until) const {
    alter(name, [&](X509* altered) {
      X509_gmtime_adj(X509_getm_notBefore(altered), from);
      X509_gmtime_adj(X509_getm_notAfter(altered), until);
    });
  }

  void await_security(const std::string& socket, const std::string& words) const {
    status_when(socket, [&](const cli::Status& status) {
      return status.daemon.security().find(words) != std::string::npos;
    });
  }

  std::string name_of_authority(const std::string& directory) const {
    return openssl::describe(X509_get_subject_name(certificate(directory + "/ca.crt").get()));
  }
};

void remove_extension(X509* certificate, int kind) {
  X509_EXTENSION_free(X509_delete_ext(certificate, X509_get_ext_by_NID(certificate, kind, -1)));
}

void replace_extension(X509* certificate, int kind, const char* value) {
  remove_extension(certificate, kind);
  const openssl::Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
      X509V3_EXT_conf_nid(nullptr, nullptr, kind, value));
  X509_add_ext(certificate, extension.get(), -1);
}

TEST_F(Tls, CertsAddsNodesLaterAndOverwritesNothing) {
  const std::string before = read("certs/ca.key") + read("certs/a/tls.key") + read("certs/a/tls.crt");
  const auto expect_refusal = [&](Words arguments, const Words& words) {
    arguments.insert(arguments.begin(), {"farheap", "certs", scratch_.path("certs")});
    const Outcome outcome = run_program(arguments);
    EXPECT_NE(outcome.code, 0);
    expect_words(outcome.err, words);
  };
  expect_refusal({"A", "a"}, {"certs/a' exists", "--renew"});
  expect_refusal({"A", "../x"}, {"'../x' is not NAME"});
  expect_refusal({"A=10.0.0.1:7480"}, {"is not NAME or NAME=HOST"});
  expect_refusal({"A", "A"}, {"named twice"});
  expect_refusal({}, {"no node is named"});
  expect_refusal({"--renew", "a", "z"}, {"certs/z/tls.crt", "No such file"});
  EXPECT_FALSE(fs::exists(scratch_.path("certs/A")));

  make_certificates("certs", {"d=10.0.0.4,[fd00::4],d.example"});
  EXPECT_EQ(read("certs/ca.key") + read("certs/a/tls.key") + read("certs/a/tls.crt"), before);
  const openssl::Certificate added = certificate("certs/d/tls.crt");
  EXPECT_EQ(X509_verify(added.get(), key("certs/ca.key").get()), 1);
  EXPECT_EQ(X509_check_ip_asc(added.get(), "fd00::4", 0), 1);
  EXPECT_EQ(X509_check_host(added.get(), "d.example", 0, 0, nullptr), 1);
  for (const char* name : {"certs/ca.key", "certs/d/tls.key"})
    EXPECT_EQ(fs::status(scratch_.path(name)).permissions(), fs::perms{0600}) << name;
}

TEST_F(Tls, ADaemonDoesNotStartWithFilesThatCannotWork) {
  const auto expect_refusal = [&](const std::function<void()>& spoil, const Words& words) {
    fs::remove_all(scratch_.path("x"));
    fs::copy(scratch_.path("certs/a"), scratch_.path("x"));
    spoil();
    const Outcome outcome = run_program({"farheapd", "--socket", scratch_.path("s"), "--listen=127.0.0.1:0",
                                         "--tls-dir", scratch_.path("x")});
    EXPECT_NE(outcome.code, 0);
    expect_words(outcome.err, words);
    EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome.err;
  };
  make_certificates("other", {"a"});
  expect_refusal([&] { fs::remove(scratch_.path("x/ca.crt")); }, {"x/ca.crt", "No such file"});
  expect_refusal([&] { chmod(scratch_.path("x/tls.key").c_str(), 0644); }, {"other users", "chmod 600"});
  expect_refusal([&] { scratch_.write("x/tls.key", read("certs/b/tls.key")); }, {"does not match"});
  expect_refusal([&] { scratch_.write("x/tls.key", ""); }, {"no usable key"});
  expect_refusal([&] { scratch_.write("x/tls.crt", ""); }, {"holds no certificate"});
  expect_refusal([&] { scratch_.write("x/ca.crt", read("x/ca.crt") + read("other/ca.crt").substr(0, 200)); },
                 {"cut short"});
  expect_refusal([&] { scratch_.write("x/ca.crt", read("other/ca.crt")); },
                 {"another CA", name_of_authority("certs")});
  expect_refusal([&] { set_dates("x/tls.crt", -100, -10); }, {"has expired", "--renew"});
  expect_refusal([&] { set_dates("x/tls.crt", 1000, 2000); }, {"not yet valid", "clock"});
  expect_refusal(
      [&] { alter("x/tls.crt", [](X509* x) { replace_extension(x, NID_ext_key_usage, "serverAuth"); }); },
      {"`client auth`"});
}

TEST_F(Tls, CertificatesFromAnIntermediateCaServeAJob) {
  make_certificates("issuer", {"b"});
  alter("certs/ca.crt",
        [](X509* root) { replace_extension(root, NID_basic_constraints, "critical,CA:TRUE"); });
  alter("issuer/ca.crt", [&](X509* issuer) {
    X509_set_issuer_name(issuer, X509_get_subject_name(certificate("certs/ca.crt").get()));
  });
  scratch_.write("issuer/b/tls.crt", read("issuer/b/tls.crt") + read("issuer/ca.crt"));
  for (const char* name : {"certs/a/ca.crt", "issuer/b/ca.crt"}) scratch_.write(name, read("certs/ca.crt"));

  start_node("b", "issuer/b", start_node("a", "certs/a"));
  expect_job({"a", "b"});
  await_security("b", "mutual TLS, as 'CN=b' from " + name_of_authority("issuer"));
}

TEST_F(Tls, DaemonsThatCannotTalkSayWhy) {
  make_certificates("other", {"stranger", "trusting"});
  scratch_.write("other/trusting/ca.crt", read("other/ca.crt") + read("certs/ca.crt"));
  const std::string secure = start_node("a", "certs/a");
  start_node("plain", "", secure);
  start_node("b", "certs/b", start_node("open", ""));
  start_node("stranger", "other/stranger", secure);
  // Trust goes one way between these two kinds, so it is first the server that must refuse, and then the
  // client.
  start_node("wary", "certs/b", start_node("trusting", "other/trusting", secure));
  start_node("c", "certs/c", secure, {"--secret-file", secret_});

  await_problem("plain", {"uses TLS and this daemon does not", secure, "--tls-dir"});
  await_problem("b", {"does not use TLS", "--tls-dir"});
  await_problem("stranger", {"another CA", name_of_authority("certs"), "other/stranger/ca.crt"});
  await_problem("trusting", {"refuses this node's certificate", name_of_authority("other")});
  await_problem("wary", {"another CA", name_of_authority("other")});
  await_problem("c", {"secrets differ"});
  expect_join_refused("trusting", FARHEAP_UNAVAILABLE, {"refuses this node's certificate"});
  await_members("a", {"a"});

  expect_words(log_of("a"), {"a TLS handshake failed"});
  for (const char* name : {"a", "plain", "b", "open", "stranger", "trusting"}) {
    std::istringstream lines(log_of(name));
    int count = 0;
    for (std::string line; std::getline(lines, line); ++count)
      expect_words(line, {cat(" farheapd ", name, ' ')});
    EXPECT_LE(count, 6) << log_of(name);
  }
}

TEST_F(Tls, ACertificateThatExpiresIsNamedAndCanBeRenewedInPlace) {
  set_dates("certs/a/tls.crt", -100, 6);
  const std::string short_lived = read("certs/a/tls.crt");
  const std::string registry = start_node("a", "certs/a");
  await_security("a", "has expired");
  start_node("b", "certs/b", registry);
  await_problem("b", {"has a certificate that has expired", "'CN=a'"});

  make_certificates("certs", {"--renew"});
  await_members("b", {"a", "b"});
  EXPECT_EQ(read("certs/a/tls.crt.1"), short_lived);
}

TEST_F(Tls, AJobOutlastsBadFilesAndANewCa) {
  const std::string registry = start_node("a", "certs/a");
  start_node("b", "certs/b", registry);
  make_certificates("new", {"a", "b", "d"});

  expect_job_to_outlast({"a", "b"}, [&] {
    scratch_.write("certs/a/tls.crt", read("new/a/tls.crt").substr(0, 300));
    await_security("a", "cut short");
    expect_words(log_of("a"), {"stay in use", "certs/a/tls.crt' is cut short"});
    start_node("c", "certs/c", registry);
    expect_job({"c", "a"});

    for (const char* node : {"a", "b"}) {
      for (const char* file : {"ca.crt", "tls.crt", "tls.key"})
        scratch_.write(cat("certs/", node, '/', file), read(cat("new/", node, '/', file)));
    }
    for (const char* node : {"a", "b"}) await_security(node, name_of_authority("new"));
    start_node("d", "new/d", registry);
    expect_job({"d", "a", "b"});
    start_node("late", "certs/c", registry);
    await_problem("late", {"another CA"});
  });
}

TEST_F(Tls, PrivateDaemonsIgnoreTheUsersClusterSettings) {
  const Outcome outcome = run_program({"farheap", "run", "-n", "2", "--nodes", "2", "--", "true"},
                                      {{"FARHEAP_TLS_DIR", scratch_.path("missing")},
                                       {"FARHEAP_ETCD_TLS_DIR", scratch_.path("missing")},
                                       {"FARHEAP_ADVERTISE", "0.0.0.0"},
                                       {"FARHEAP_REGISTRY", "etcd://"}});
  EXPECT_EQ(outcome.code, 0) << outcome.err;
}

}  // namespace
}  // namespace farheap::testing
