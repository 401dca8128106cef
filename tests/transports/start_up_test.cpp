// What the transports' libraries are set up with, and what a daemon makes of the environment that it
// inherits.
#include <dlfcn.h>
#include <sched.h>

#include "common/environment.hpp"
#include "common/units.hpp"
#include "tests/harness/netns_cluster.hpp"
#include "tests/harness/traffic.hpp"
#include "transports/factory/open_transport.hpp"
#include "transports/libfabric/provider.hpp"

namespace farheap::testing {
namespace {

/// A process sets a library up only once.
void in_new_process(std::function<void()> body) {
  cli::Process process(checked(std::move(body)));
  expect_success(process);
}

TransportRequest on_loopback(Library library, const std::string& path, Medium medium = Medium::tcp) {
  return {.library = library,
          .library_path = path,
          .medium = medium,
          .nic = "lo",
          .host = "127.0.0.1",
          .rma = true};
}

/// What UCX itself says its settings are.
std::string print_ucx_settings(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  const auto call = [&]<class... Arguments>(const char* name, Arguments... arguments) {
    reinterpret_cast<void (*)(Arguments...)>(dlsym(library, name))(arguments...);
  };
  constexpr int kValues = 1;
  const Scratch scratch;
  FILE* file = std::fopen(scratch.path("settings").c_str(), "w");
  void* config = nullptr;
  call("ucp_config_read", nullptr, nullptr, &config);
  call("ucp_config_print", config, file, "", kValues);
  call("ucp_config_release", config);
  call("ucs_global_opts_print", file, kValues);
  std::fclose(file);
  return read_file(scratch.path("settings"));
}

TEST(StartUp, NoInheritedVariableTurnsOnTheCachesOfUcx) {
  in_new_process([] {
    for (const char* name : {"UCX_RCACHE_ENABLE", "UCX_MEMTYPE_CACHE"}) setenv(name, "try", 1);
    setenv("UCX_CUDA_COPY_REG_WHOLE_ALLOC", "on", 1);
    BufferPool pool(64 * kKiB, 1);
    const auto transport =
        open_transport(on_loopback(Library::ucx, variable("FARHEAP_UCX_LIBRARY").value_or("")), pool);
    expect_words(print_ucx_settings(transport->traits().library),
                 {"UCX_RCACHE_ENABLE=n\n", "UCX_MEMTYPE_CACHE=n\n"});
    // UCX loads the module that reads it only where there is a driver.
    EXPECT_EQ(variable("UCX_CUDA_COPY_REG_WHOLE_ALLOC"), "off");
  });
}

TEST(StartUp, NorThatOfLibfabric) {
  in_new_process([] {
    setenv("FI_MR_CACHE_MAX_COUNT", "1024", 1);
    setenv("FI_MR_CACHE_MONITOR", "memhooks", 1);
    BufferPool pool(64 * kKiB, 1);
    open_transport(on_loopback(Library::libfabric, variable("FARHEAP_LIBFABRIC_LIBRARY").value_or("")), pool);
    EXPECT_EQ(variable("FI_MR_CACHE_MAX_COUNT"), "0");
    EXPECT_EQ(variable("FI_MR_CACHE_MONITOR"), "disabled");
  });
}

TEST(StartUp, SlingshotIsGivenNoGpuMemoryThoughItOffersToTakeIt) {
  in_new_process([] {
    const auto why_staged = [&](Medium medium) {
      const std::string library = cli::sibling_program("../lib/libfarheap-test-any-provider.so");
      return libfabric::find_provider(on_loopback(Library::libfabric, library, medium), kKiB)
          .traits.no_gpudirect;
    };
    EXPECT_EQ(why_staged(Medium::verbs), "");
    expect_words(why_staged(Medium::cxi), {"Slingshot", "wrong part of GPU memory"});
  });
}

std::string why_not_started(const std::string& transport, const std::string& listen,
                            const std::map<std::string, std::string>& variables = {}) {
  const Scratch scratch;
  const Outcome outcome =
      run_program({"farheapd", "--socket", scratch.path("socket"), "--listen", listen, "--transport",
                   transport, "--secret-file", scratch.write("secret", std::string(32, 's'))},
                  variables);
  EXPECT_NE(outcome.code, 0);
  return outcome.err;
}

TEST(StartUp, AnInheritedVariableThatMayBeTheCauseIsNamed) {
  expect_words(why_not_started("libfabric", "127.0.0.1:0", {{"FI_PROVIDER", "udp"}}),
               {"inherited", "FI_PROVIDER='udp'"});
  expect_words(why_not_started("ucx", "127.0.0.1:0", {{"UCX_RNDV_THRESH", "soon"}}),
               {"UCX_RNDV_THRESH='soon'"});
  expect_words(why_not_started("auto", "127.0.0.1:0", {{"HWLOC_COMPONENTS", "stop"}}), {"HWLOC_ variables"});
}

TEST(StartUp, AMachineWithoutIpv4WorksOrIsToldWhatItLacks) {
  SKIP_WITHOUT_NAMESPACES();
  in_new_process([] {
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    expect_words(why_not_started("auto", "127.0.0.1:0"), {"ip link set lo up"});
    cli::Process ip(cli::Launch{{"sh", "-c", "ip link set lo up && ip address delete 127.0.0.1/8 dev lo"}});
    expect_success(ip);
    const auto run_jacobi = [](const std::string& transport) {
      return run_program({"farheap", "run", "-n", "2", "--nodes", "2", "--transport", transport, "--",
                          cli::sibling_program("farheap-jacobi"), "--size", "64", "--iters", "1"},
                         {{"CUDA_VISIBLE_DEVICES", "-1"}});
    };
    const Outcome outcome = run_jacobi("libfabric");
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    // Only newer releases of UCX take this address.
    if (const Outcome with_ucx = run_jacobi("ucx"); with_ucx.code != 0)
      expect_words(with_ucx.err, {"IPv6 loopback", "::1 on lo", "IPv4", "libfabric"});
  });
}

TEST(StartUp, ARuntimeDirectoryThatCannotBeUsedIsPassedOver) {
  const Scratch scratch;
  std::filesystem::permissions(scratch.path(""), std::filesystem::perms::all);
  in_new_process([&] {
    ASSERT_TRUE(geteuid() != 0 || setuid(54321) == 0);
    const auto chosen_for = [](const std::string& base) {
      setenv("XDG_RUNTIME_DIR", base.c_str(), 1);
      return runtime_directory();
    };
    const std::string too_long = scratch.path(std::string(90, 'd'));
    std::filesystem::create_directory(too_long);
    for (const std::string& base :
         {scratch.path("gone"), scratch.write("file", ""), too_long, std::string("/proc"), std::string(".")})
      EXPECT_EQ(chosen_for(base), cat("/tmp/farheap-", geteuid())) << base;
    std::filesystem::create_directory(scratch.path("run"));
    EXPECT_EQ(chosen_for(scratch.path("run")), scratch.path("run/farheap"));
  });
}

}  // namespace
}  // namespace farheap::testing
