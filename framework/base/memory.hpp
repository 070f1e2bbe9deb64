#pragma once

#include <minicnn/framework/base/index.hpp>

#include <memory>

namespace minicnn {

/// A hint for memory that is not yet written. Huge pages are several times faster to get, and miss the TLB less.
void prefer_huge_pages(void* memory, Index bytes);

/// Aligned, uninitialised memory that only grows, so that repeating a job allocates nothing.
class Buffer {
 public:
  static constexpr Index kCacheLine = 64;

  /// Room for `count` elements. The contents are lost if it has to grow.
  template <class T = float>
  T* reserve(Index count) {
    const Index bytes = count * static_cast<Index>(sizeof(T));
    if (bytes > capacity_ || !memory_) grow(bytes);
    return data<T>();
  }

  template <class T = float>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }

  /// In bytes.
  Index capacity() const { return capacity_; }

 private:
  struct Free {
    std::size_t alignment;
    void operator()(void* memory) const;
  };

  void grow(Index bytes);

  std::unique_ptr<void, Free> memory_{nullptr, Free{}};
  Index capacity_ = 0;
};

/// Temporary memory for one scope. Each thread keeps a stack of buffers, and a Scratch borrows the next one,
/// so it must be a local variable.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Room for `count` elements. A second call ends the life of what the first returned.
  template <class T = float>
  T* reserve(Index count) {
    // Tensors of all sizes are centred, so that each half of the threads keeps writing the same half of the
    // buffer. Taking over another core's cache lines costs up to a third of a one-image prediction.
    auto* const start = reinterpret_cast<std::byte*>(buffer_.reserve<T>(count));
    const Index spare = buffer_.capacity() - count * static_cast<Index>(sizeof(T));
    return reinterpret_cast<T*>(start + spare / (2 * Buffer::kCacheLine) * Buffer::kCacheLine);
  }

 private:
  Buffer& buffer_;
};

}  // namespace minicnn
