// A libfabric that passes off its tcp provider as verbs and cxi, with GPU memory if that is asked
// for.
#include <dlfcn.h>
#include <rdma/fabric.h>

#include <cstdlib>
#include <cstring>

extern "C" __attribute__((visibility("default"))) int fi_getinfo(uint32_t version, const char* node,
                                                                 const char* service, uint64_t flags,
                                                                 const fi_info* hints, fi_info** info) {
  const auto real = reinterpret_cast<decltype(&fi_getinfo)>(dlsym(RTLD_NEXT, "fi_getinfo"));
  const char* name =
      hints != nullptr && hints->fabric_attr != nullptr ? hints->fabric_attr->prov_name : nullptr;
  if (name == nullptr || (std::strcmp(name, "verbs") != 0 && std::strcmp(name, "cxi") != 0))
    return real(version, node, service, flags, hints, info);

  fi_info* plain = fi_dupinfo(hints);
  plain->caps &= ~FI_HMEM;
  std::free(plain->fabric_attr->prov_name);
  plain->fabric_attr->prov_name = strdup("tcp");
  const int result = real(version, node, service, flags, plain, info);
  fi_freeinfo(plain);
  for (fi_info* found = result == 0 ? *info : nullptr; found != nullptr; found = found->next)
    found->caps |= hints->caps & FI_HMEM;
  return result;
}
