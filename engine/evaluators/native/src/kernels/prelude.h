// What each instruction set's file includes first. Library headers belong here, ahead of the region that is
// compiled for wider vectors, so that the linker never picks a shared inline function that the processor
// lacks.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels.h"

#define VEIL_PRAGMA(text) _Pragma(#text)
#define VEIL_INLINE inline __attribute__((always_inline))
#define VEIL_NOINLINE __attribute__((noinline))

// With a sanitizer's checks in every copy, unrolled loops take minutes to compile.
#if defined(VEIL_SANITIZED)
#define VEIL_UNROLL
#else
#define VEIL_UNROLL VEIL_PRAGMA(GCC unroll 32)
#endif

#if defined(__clang__)
#define VEIL_BEGIN_TARGET(name) \
  VEIL_PRAGMA(clang attribute push(__attribute__((target(name))), apply_to = function))
#define VEIL_END_TARGET VEIL_PRAGMA(clang attribute pop)
#else
#define VEIL_BEGIN_TARGET(name) VEIL_PRAGMA(GCC push_options) VEIL_PRAGMA(GCC target(name))
#define VEIL_END_TARGET VEIL_PRAGMA(GCC pop_options)
#endif

#if defined(__x86_64__)
// GCC 12 warns about the undefined operands in its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif
