#pragma once

#include <minicnn/framework/tensor.hpp>

#include <cstdint>

namespace minicnn {

/// A stream of random numbers (SplitMix64). Unlike the standard distributions, it gives the same numbers
/// with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(scramble(seed)) {}

  /// One of many unrelated streams of a seed: an epoch's, a step's, a sample's.
  Random(std::uint64_t seed, std::uint64_t stream) : Random(scramble(seed) + stream) {}

  std::uint64_t next() { return scramble(state_ += 0x9E3779B97F4A7C15U); }

  /// In [0, 1).
  float uniform() { return static_cast<float>(next() >> 40U) * 0x1p-24F; }

  /// In [0, bound).
  Index below(Index bound) { return static_cast<Index>(next() % static_cast<std::uint64_t>(bound)); }

  Tensor uniform(const Shape& shape, float low, float high);
  Tensor normal(const Shape& shape, float mean = 0, float deviation = 1);

 private:
  static std::uint64_t scramble(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
  }

  std::uint64_t state_;
};

/// Restarts the global stream, which initialises weights and seeds each new Context. It starts at seed 0.
void manual_seed(std::uint64_t seed);

/// A new stream, seeded from the global one. Safe to call from any thread.
Random fork_random();

}  // namespace minicnn
