#pragma once

// The instruction sets that kernels are compiled for: AVX-512, AVX2, NEON and one baseline.
// Include this before any Highway header.
#ifndef HWY_DISABLED_TARGETS
#if defined(__x86_64__)
// Highway numbers better targets lower: everything below AVX3 is a variant of it that adds nothing for float32.
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3)
#elif defined(__aarch64__)
// SVE vectors have no size at compile time, so they cannot form a register tile.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#endif

// A lambda inside a hot loop. Without this, the compiler may call it and pass vectors through memory.
#define MINICNN_INLINE __attribute__((always_inline))
