#include <minicnn/framework/data/files.hpp>

#include <minicnn/framework/detail/fail.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

namespace minicnn {

namespace fs = std::filesystem;

InputFile::InputFile(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) fail("cannot be read: {}", error.message());
  if (!fs::is_regular_file(status)) fail("expected a file, got a folder, pipe or device");
  file_.reset(std::fopen(path.c_str(), "rbe"));
  struct stat facts{};
  if (!file_ || fstat(fileno(file_.get()), &facts) != 0) {
    fail("cannot be read: {}", std::generic_category().message(errno));
  }
  size_ = facts.st_size;
}

void InputFile::expect(Index offset, Index count) const {
  if (offset < 0 || count < 0 || offset > size_ || count > size_ - offset) {
    fail("the file is truncated: expected {} bytes from byte {} on, got {} in all", count, offset, size_);
  }
}

void InputFile::read(Index offset, Index count, void* to) const {
  expect(offset, count);
  for (Index done = 0; done < count;) {
    const Index got = pread(fileno(file_.get()), static_cast<char*>(to) + done, count - done, offset + done);
    if (got == 0) fail("the file shrank while it was read");
    if (got < 0 && errno != EINTR) fail("cannot be read: {}", std::generic_category().message(errno));
    done += std::max<Index>(got, 0);
  }
}

std::string InputFile::read(Index offset, Index count) const {
  expect(offset, count);
  std::string bytes(count, '\0');
  read(offset, count, bytes.data());
  return bytes;
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)), target_(path_) {
  std::error_code ignored;  // opening reports whatever is wrong
  const fs::file_status old = fs::status(path_, ignored);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    file_.reset(std::fopen(path_.c_str(), "wbe"));
    check(file_ != nullptr);
    return;
  }
  check(fs::exists(old) ? access(path_.c_str(), W_OK) == 0 : errno == ENOENT);
  while (fs::is_symlink(target_, ignored)) target_ = target_.parent_path() / fs::read_symlink(target_);
  std::random_device entropy;
  const fs::path temporary = target_.parent_path() / fmt::format(".minicnn-{:08x}{:08x}.tmp", entropy(), entropy());
  file_.reset(std::fopen(temporary.c_str(), "wbxe"));
  check(file_ != nullptr);
  temporary_ = temporary;
  if (fs::exists(old)) fs::permissions(temporary_, old.permissions(), ignored);  // some file systems have none
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::check(bool succeeded) const {
  if (succeeded) return;
  const std::string reason = std::generic_category().message(errno);
  fail("{}: cannot be written: {}", path_.string(), reason);
}

void AtomicFile::write(const void* bytes, std::size_t count) {
  if (!file_) fail("{}: cannot be written after commit()", path_.string());
  check(count == 0 || std::fwrite(bytes, 1, count, file_.get()) == count);
}

void AtomicFile::commit() {
  if (!file_) fail("{}: cannot be committed twice", path_.string());
  check(std::fflush(file_.get()) == 0 && std::ferror(file_.get()) == 0);
  check(temporary_.empty() || fsync(fileno(file_.get())) == 0);
  check(std::fclose(file_.release()) == 0);
  if (temporary_.empty()) return;
  check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
  // The new name outlasts a power cut once the folder is flushed too. Not every file system can do that.
  const int folder = open(target_.has_parent_path() ? target_.parent_path().c_str() : ".", O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

void write_file(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace minicnn
