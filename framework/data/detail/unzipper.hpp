#pragma once

#include <minicnn/framework/data/files.hpp>
#include <minicnn/framework/detail/fail.hpp>

#include <zlib.h>

#include <filesystem>
#include <memory>

namespace minicnn::detail {

/// Reads a plain or gzipped file from its start. Errors leave it to the caller to name the file.
class Unzipper {
 public:
  static constexpr Index kMaxBytes = Index{1} << 34;

  explicit Unzipper(const std::filesystem::path& path) {
    const InputFile checked(path);  // says why a file cannot be read, and refuses a pipe
    file_.reset(gzopen(path.c_str(), "rbe"));
    if (!file_) fail("cannot be read");
    gzbuffer(file_.get(), 1U << 17U);
  }

  /// Appends up to `count` bytes, and gives how many there were. Memory grows only as they arrive.
  template <class Bytes>
  Index append(Bytes& bytes, Index count) {
    const Index start = std::ssize(bytes);
    for (int got = 1; got > 0 && std::ssize(bytes) - start < count;) {
      const Index held = std::ssize(bytes);
      const Index wanted = std::min(count - (held - start), std::clamp<Index>(held, 1 << 12, 1 << 20));
      bytes.resize(held + wanted);
      got = gzread(file_.get(), &bytes[held], static_cast<unsigned>(wanted));
      int status = Z_OK;
      gzerror(file_.get(), &status);
      if (status != Z_OK) fail("{}", status == Z_ERRNO ? "cannot be read" : "the gzip data is damaged or cut short");
      bytes.resize(held + got);
      if (std::ssize(bytes) > kMaxBytes) fail("expected at most {} GiB of contents, got more", kMaxBytes >> 30);
    }
    return std::ssize(bytes) - start;
  }

  template <class Bytes>
  Bytes rest() {
    Bytes bytes;
    append(bytes, kMaxBytes + 1);
    return bytes;
  }

 private:
  struct Close {
    void operator()(gzFile file) const { gzclose(file); }
  };
  std::unique_ptr<gzFile_s, Close> file_;
};

}  // namespace minicnn::detail
