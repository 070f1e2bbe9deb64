#pragma once

#include <cstdint>

namespace minicnn::detail {

/// Holds the calling thread's floating-point control bits at a value for one scope.
class FloatMode {
 public:
  explicit FloatMode(std::uint64_t mode) : before_(current()), changed_(mode != before_) {
    if (changed_) set(mode);
  }
  ~FloatMode() {
    if (changed_) set(before_);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

#if defined(__x86_64__)
  static constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR: flush to zero, denormals are zero
  static std::uint64_t current() { return __builtin_ia32_stmxcsr(); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlushBits = 1U << 24U;  // FPCR.FZ
  static std::uint64_t current() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
#else
  static constexpr std::uint64_t kFlushBits = 0;
  static std::uint64_t current() { return 0; }
#endif

 private:
  static void set([[maybe_unused]] std::uint64_t mode) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode));
#elif defined(__aarch64__)
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#endif
  }

  std::uint64_t before_;
  bool changed_;
};

/// Treats denormals as zero for one scope, in parallel_for's workers too: many CPUs multiply them slowly.
struct FlushDenormals : FloatMode {
  FlushDenormals() : FloatMode(current() | kFlushBits) {}
};

}  // namespace minicnn::detail
