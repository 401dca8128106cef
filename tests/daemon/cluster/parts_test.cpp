// Parts of the control plane that can be tested without a daemon.
#include "daemon/cluster/registry/etcd/entries.hpp"
#include "daemon/cluster/registry/member_list.hpp"
#include "daemon/cluster/rpc/listen_policy.hpp"
#include "tests/daemon/cluster/daemons.hpp"

namespace farheap::testing {
namespace {

namespace entries = daemon::entries;

wire::Node node_named(const std::string& name) {
  wire::Node node;
  node.set_name(name);
  node.set_address("[fd00::7]:7480");
  node.set_incarnation(0xfedcba9876543210);
  return node;
}

std::string failure_of(const std::function<void()>& action) {
  try {
    action();
    return "no failure";
  } catch (const Failure& failure) {
    return failure.what();
  }
}

// Daemons of other releases read and write these. If this test must change, so must `entries::kVersion`.
TEST(EtcdEntries, Version1IsStoredSo) {
  const std::string node =
      R"({"address":"[fd00::7]:7480","incarnation":"0xfedcba9876543210","node":"gpu-7","version":1})";
  EXPECT_EQ(entries::encode(node_named("gpu-7")), node);
  EXPECT_EQ(entries::owner_of("key", node).SerializeAsString(), node_named("gpu-7").SerializeAsString());

  wire::Roster roster;
  roster.set_uid(1000);
  roster.set_name("a/b \xff\n");
  *roster.add_nodes() = node_named("gpu-7");
  roster.add_ranks();
  EXPECT_EQ(entries::encode(roster),
            R"({"address":"[fd00::7]:7480","incarnation":"0xfedcba9876543210",)"
            R"("name":"a%2fb%20%ff%0a","node":"gpu-7","ranks":1,"uid":1000,"version":1})");
  EXPECT_EQ(entries::nodes_prefix("/p"), "/p/nodes/");
  EXPECT_EQ(entries::claim_key("/p", 1000, roster.name()), "/p/forming/1000/a%2fb%20%ff%0a");
  EXPECT_EQ(entries::job_key("/p", JobId{0xabc}), "/p/jobs/0xabc");
}

TEST(EtcdEntries, ANewFieldIsIgnoredAndAnythingElseIsRefused) {
  EXPECT_EQ(
      entries::owner_of("k", R"({"version":1,"rack":[4],"node":"n","address":"h:1","incarnation":"0x1"})")
          .name(),
      "n");
  expect_words(failure_of([] { entries::owner_of("k", R"({"version":2})"); }),
               {"'k'", "version 2", "reads version 1", "upgrade"});
  for (const std::string& value :
       Words{"", "\xff\n", "[1]", R"({"version":"1"})", R"({"version":1})", std::string(100000, '['),
             R"({"version":1,"node":"n","address":"h","incarnation":"0x1"})"}) {
    expect_words(failure_of([&] { entries::owner_of("k", value); }), {"not an entry of farheap's"});
  }
}

TEST(MemberList, ANodeThatKnowsAVersionGetsOnlyWhatHasChanged) {
  daemon::MemberList list;
  for (int node = 0; node < 1024; ++node) list.put(node_named(cat("gpu-", node)));
  const wire::Members whole = list.since(0);
  EXPECT_EQ(whole.nodes_size(), 1024);
  EXPECT_EQ(whole.since(), 0);
  EXPECT_EQ(list.since(whole.version()).nodes_size(), 0);

  list.erase("gpu-3");
  list.put(node_named("new"));
  const wire::Members changes = list.since(whole.version());
  EXPECT_EQ(changes.since(), whole.version());
  EXPECT_EQ(Words(changes.departed().begin(), changes.departed().end()), Words{"gpu-3"});
  ASSERT_EQ(changes.nodes_size(), 1);
  EXPECT_EQ(changes.nodes(0).name(), "new");

  for (int round = 0; round < 1024; ++round) list.put(node_named("new"));
  EXPECT_EQ(list.since(whole.version()).since(), 0) << "the changes are longer than the list";
}

TEST(ListenPolicy, AnythingButLoopbackNeedsTlsOrConsent) {
  const auto resolve = [](daemon::Settings settings) { return daemon::resolve_listen_address(settings); };
  for (const char* wildcard : {"0.0.0.0:1", "[::]:1"}) {
    expect_words(failure_of([&] { resolve({.listen = wildcard, .insecure = true}); }), {"--advertise"});
    expect_words(failure_of([&] { resolve({.listen = wildcard, .advertise = "127.0.0.1:0"}); }),
                 {"unencrypted", "farheap certs", "--tls-dir", "--insecure"});
    EXPECT_EQ(resolve({.listen = wildcard, .advertise = "127.0.0.1:0", .tls_dir = "certs"}).interface, "lo");
  }
  const std::string elsewhere = "203.0.113.7:0";
  expect_words(failure_of([&] { resolve({.listen = "127.0.0.1:1", .advertise = elsewhere}); }),
               {"--insecure"});
  const daemon::LocalAddress unknown =
      resolve({.listen = "[::]:1", .advertise = elsewhere, .insecure = true});
  EXPECT_FALSE(unknown.loopback);
  EXPECT_EQ(unknown.interface + unknown.numeric_host, "");
  EXPECT_TRUE(resolve({.listen = "127.0.0.1:1"}).loopback);
}

}  // namespace
}  // namespace farheap::testing
