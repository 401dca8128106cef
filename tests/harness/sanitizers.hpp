// For tests that a sanitizer cannot run.
#pragma once

#include <gtest/gtest.h>

/// For a test in which a process has no descriptor left.
#ifdef __SANITIZE_ADDRESS__
#define SKIP_UNDER_UBSAN() GTEST_SKIP() << "UBSan calls every object corrupt once it cannot open a pipe"
#else
#define SKIP_UNDER_UBSAN() static_cast<void>(0)
#endif

/// For a test that preloads a library of this build into another program.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SKIP_UNDER_ANY_SANITIZER() GTEST_SKIP() << "a sanitizer's own library must be loaded first"
#else
#define SKIP_UNDER_ANY_SANITIZER() static_cast<void>(0)
#endif
