// Reading and writing files, with every failure reported.
#pragma once

#include <minicnn/framework/base/index.hpp>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace minicnn {

namespace detail {
struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
}  // namespace detail

/// A regular file, read at any position. Errors leave it to the caller to name the file.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  Index size() const { return size_; }

  /// It is an error unless the file has `count` bytes at `offset`. Ask before making room for them.
  void expect(Index offset, Index count) const;
  void read(Index offset, Index count, void* to) const;
  std::string read(Index offset, Index count) const;

 private:
  std::unique_ptr<std::FILE, detail::CloseFile> file_;
  Index size_ = 0;
};

/// Replaces a file all at once. Bytes go to a temporary file beside it, which commit() flushes to the disk and
/// renames. Until then the old file is untouched, whether the disk fills or the process dies.
///
/// A symbolic link is followed, and the old file's permissions are kept. A device or pipe is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(const void* bytes, std::size_t count);
  void write(std::string_view bytes) { write(bytes.data(), bytes.size()); }
  void commit();

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;  // empty when writing directly, and after commit
  std::unique_ptr<std::FILE, detail::CloseFile> file_;
};

/// A whole AtomicFile in one call.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace minicnn
