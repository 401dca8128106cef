// Queries, teams, memory, launches, and the ways in which kernels are linked.
#include <dlfcn.h>

#include <filesystem>

#include "tests/client/compat/nvshmem/world.cuh"

namespace farheap::testing {
namespace {

/// The tests do not link the driver, which a machine without a GPU lacks.
#define DRIVER(name) reinterpret_cast<decltype(&name)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

std::string built(const std::string& name) {
  return std::filesystem::canonical("/proc/self/exe").parent_path() / "../lib" / name;
}

constexpr int kAnswers = 16;

__host__ __device__ void answer(nvshmem_team_t odd, int* word, int* answers) {
  char name[NVSHMEM_MAX_NAME_LEN];
  nvshmem_info_get_name(name);
  nvshmem_info_get_version(&answers[0], &answers[1]);
  nvshmemx_vendor_get_version_info(&answers[2], &answers[3], &answers[4]);
  answers[5] = name[0];
  answers[6] = me();
  answers[7] = pes();
  answers[8] = nvshmem_team_my_pe(odd);
  answers[9] = nvshmem_team_n_pes(odd);
  answers[10] = nvshmem_team_translate_pe(odd, 0, NVSHMEM_TEAM_WORLD);
  answers[11] = nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, 1, odd);
  answers[12] = nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, 0, odd);
  answers[13] = nvshmem_ptr(word, me()) == word;
  answers[14] = nvshmem_ptr(word, next()) != nullptr;
  answers[15] = nvshmem_ptr(name, me()) == nullptr && nvshmemx_mc_ptr(NVSHMEM_TEAM_WORLD, word) == nullptr;
}

__global__ void answer_in_kernel(nvshmem_team_t odd, int* answers) { answer(odd, answers, answers); }

TEST(Queries, AnswerAlikeOnTheHostAndInAKernel) {
  nvshmem_team_t odd = NVSHMEM_TEAM_WORLD;
  ASSERT_EQ(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 1, 2, pes() / 2, nullptr, 0, &odd), 0);
  const auto if_odd = [](int value) { return me() % 2 == 1 ? value : -1; };
  const bool is_near = nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, next(), NVSHMEM_TEAM_SHARED) >= 0;
  const std::vector<int> wanted{1,
                                3,
                                3,
                                4,
                                5,
                                'f',
                                std::atoi(getenv("FARHEAP_RANK")),
                                std::atoi(getenv("FARHEAP_RANKS")),
                                if_odd(me() / 2),
                                if_odd(pes() / 2),
                                if_odd(1),
                                if_odd(0),
                                -1,
                                1,
                                is_near,
                                1};
  const Shared<int> answers(kAnswers);
  std::vector<int> on_host(kAnswers);
  answer(odd, answers, on_host.data());
  answer_in_kernel<<<1, 1>>>(odd, answers);
  finish_kernels();
  EXPECT_EQ(on_host, wanted);
  EXPECT_EQ(answers.values(), wanted);
  EXPECT_EQ(NVSHMEM_VENDOR_VERSION, 30405);
  EXPECT_EQ(nvshmemx_init_status(), NVSHMEM_STATUS_IS_INITIALIZED);
  nvshmem_team_destroy(odd);
}

TEST(Memory, IsAlignedResizedAndNullOnAllIfPesDisagree) {
  EXPECT_EQ(nvshmem_malloc(8 * me()), nullptr);
  EXPECT_EQ(nvshmem_malloc(0), nullptr);
  auto* words = static_cast<int*>(nvshmem_align(8 << 20, 4));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(words) % (8 << 20), 0);
  nvshmem_int_p(words, me() + 1, next());
  words = static_cast<int*>(nvshmem_realloc(words, 1 << 20));
  EXPECT_EQ(download(words, 1)[0], previous() + 1);
  nvshmem_free(words);
}

TEST(Memory, ARegisteredHostBufferIsASourceForAStream) {
  std::vector<int> own(5000, me() + 1);
  const Shared<int> inbox(own.size());
  ASSERT_EQ(nvshmemx_buffer_register(own.data(), own.size() * sizeof(int)), 0);
  EXPECT_NE(nvshmemx_buffer_register(own.data(), 1), 0);
  nvshmemx_int_put_on_stream(inbox, own.data(), own.size(), next(), stream());
  nvshmemx_barrier_all_on_stream(stream());
  finish_kernels();
  EXPECT_TRUE(inbox.values() == std::vector<int>(own.size(), previous() + 1));
  EXPECT_EQ(nvshmemx_buffer_unregister(own.data()), 0);
  EXPECT_EQ(nvshmemx_buffer_register(own.data(), 4), 0);
  nvshmemx_buffer_unregister_all();
  EXPECT_NE(nvshmemx_buffer_unregister(own.data()), 0);
}

TEST(Memory, AProgramsOwnBecomesSymmetric) {
  constexpr std::size_t kSize = 4 << 20;
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr own = 0;
  ASSERT_EQ(DRIVER(cuMemCreate)(&memory, kSize, &properties, 0), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuMemAddressReserve)(&own, kSize, 0, 0, 0), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuMemMap)(own, kSize, 0, memory, 0), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuMemSetAccess)(own, kSize, &access, 1), CUDA_SUCCESS);

  EXPECT_EQ(nvshmemx_buffer_register_symmetric(upload(std::vector<char>(kSize)).get(), kSize, 0), nullptr);
  auto* words = static_cast<int*>(nvshmemx_buffer_register_symmetric(reinterpret_cast<void*>(own), kSize, 0));
  ASSERT_NE(words, nullptr);
  nvshmem_int_p(words + 9, me() + 1, next());
  EXPECT_EQ(nvshmemx_buffer_unregister_symmetric(words, kSize), 0);
  EXPECT_EQ(download(reinterpret_cast<int*>(own) + 9, 1)[0], previous() + 1);
  EXPECT_EQ(nvshmem_ptr(words + kSize / sizeof(int) - 1, me()), nullptr);
  EXPECT_NE(nvshmemx_buffer_unregister_symmetric(words, kSize), 0);
}

__global__ void pass_to_self(int* own, uint64_t* signal) {
  if (threadIdx.x == 0) nvshmem_int_p(own + 1, nvshmem_int_g(own, me()), me());
  nvshmemx_int_put_block(own + 2, own + 1, 1, me());
  nvshmemx_int_put_nbi_block(own + 3, own + 2, 1, me());
  nvshmemx_int_get_block(own + 4, own + 3, 1, me());
  nvshmemx_int_get_nbi_block(own + 5, own + 4, 1, me());
  nvshmemx_int_put_signal_block(own + 6, own + 5, 1, signal, 1, NVSHMEM_SIGNAL_ADD, me());
  nvshmemx_int_put_signal_nbi_block(own + 7, own + 6, 1, signal, 1, NVSHMEM_SIGNAL_ADD, me());
}

TEST(Memory, AKernelReachesItsOwnPesThatIsNotSymmetric) {
  const auto own = upload(std::vector{7, 0, 0, 0, 0, 0, 0, 0});
  const Shared<uint64_t> signal(1);
  pass_to_self<<<1, 64>>>(own.get(), signal);
  finish_kernels();
  EXPECT_EQ(download(own.get(), 8), std::vector<int>(8, 7));
  nvshmem_signal_wait_until(signal, NVSHMEM_CMP_EQ, 2);
}

__global__ void count_blocks(int* count) {
  if (threadIdx.x == 0) nvshmem_int_atomic_inc(count, me());
}

TEST(Launches, AGridOfNoBlocksIsAsManyAsFitAndALargerOneIsRefused) {
  const Shared<int> count(1);
  int* argument = count;
  void* arguments[] = {&argument};
  const auto* kernel = reinterpret_cast<const void*>(count_blocks);
  int most = 0;
  ASSERT_EQ(nvshmemx_collective_launch_query_gridsize(kernel, 1024, arguments, 0, &most), 0);
  EXPECT_EQ(nvshmemx_collective_launch(kernel, most + 1, 1024, arguments, 0, stream()),
            NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED);
  EXPECT_EQ(nvshmemx_collective_launch(kernel, dim3(0), 1024, arguments, 0, stream()), 0);
  finish_kernels();
  nvshmem_quiet();
  EXPECT_EQ(count.values()[0], most);
}

/// `launch` is to start the kernel of hello.cu.
void expect_hello(const std::function<void(int*)>& launch) {
  const Shared<int> inbox(2048);
  launch(inbox);
  finish_kernels();
  nvshmem_barrier_all();
  EXPECT_EQ(inbox.values()[1023], pes() * (pes() - 1) / 2 + 1000 * previous());
}

TEST(Linking, ASharedLibraryThatIsLoadedLaterKnowsTheJob) {
  for (const char* name : {"libfarheap-test-whole.so", "libfarheap-test-separate.so"}) {
    for (int times = 0; times < 2; ++times) {
      expect_hello([&](int* inbox) {
        void* library = dlopen(built(name).c_str(), RTLD_NOW);
        ASSERT_NE(library, nullptr) << dlerror();
        EXPECT_EQ(reinterpret_cast<int (*)(int*)>(dlsym(library, "say_hello_and_finish"))(inbox), 0) << name;
        dlclose(library);
      });
    }
  }
}

TEST(Linking, AModuleOrALibraryThatTheProgramLoadsIsToldOfIt) {
  const std::string image = built("farheap-test-hello.ptx");
  const auto launch_from = [](CUmodule module, int* inbox) {
    CUfunction kernel = nullptr;
    void* arguments[] = {&inbox};
    ASSERT_EQ(DRIVER(cuModuleGetFunction)(&kernel, module, "say_hello"), CUDA_SUCCESS);
    ASSERT_EQ(DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1024, 1, 1, 0, nullptr, arguments, nullptr),
              CUDA_SUCCESS);
  };
  CUmodule module = nullptr;
  ASSERT_EQ(DRIVER(cuModuleLoad)(&module, image.c_str()), CUDA_SUCCESS);
  ASSERT_EQ(nvshmemx_cumodule_init(module), 0);
  expect_hello([&](int* inbox) { launch_from(module, inbox); });
  EXPECT_EQ(nvshmemx_cumodule_finalize(module), 0);

  CUlibrary library = nullptr;
  ASSERT_EQ(DRIVER(cuLibraryLoadFromFile)(&library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            CUDA_SUCCESS);
  ASSERT_EQ(nvshmemx_culibrary_init(library), 0);
  ASSERT_EQ(DRIVER(cuLibraryGetModule)(&module, library), CUDA_SUCCESS);
  expect_hello([&](int* inbox) { launch_from(module, inbox); });
  EXPECT_EQ(nvshmemx_culibrary_finalize(library), 0);
}

}  // namespace
}  // namespace farheap::testing

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  nvshmem_init();
  farheap::testing::check_cuda(cudaSetDevice(0));
  nvshmem_barrier_all();
  const int status = RUN_ALL_TESTS();
  nvshmem_finalize();
  return status;
}
