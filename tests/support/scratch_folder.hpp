#pragma once

#include <minicnn/framework/data/files.hpp>

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

namespace minicnn::testing {

/// A fixture with an empty folder of its own.
class InScratchFolder : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string name = std::filesystem::temp_directory_path() / "minicnn-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = name;
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  /// Writes a file there, without waiting for the disk.
  std::filesystem::path put(const std::string& name, std::string_view bytes) const {
    std::filesystem::remove(folder / name);  // overwriting would make some file systems flush it
    const std::unique_ptr<std::FILE, detail::CloseFile> file(std::fopen((folder / name).c_str(), "wb"));
    EXPECT_EQ(std::fwrite(bytes.data(), 1, bytes.size(), file.get()), bytes.size());
    return folder / name;
  }

  std::filesystem::path folder;
};

inline std::string bytes_of(const std::filesystem::path& path) {
  const InputFile file(path);
  return file.read(0, file.size());
}

inline std::filesystem::path test_file(const std::string& name) {
  return std::filesystem::path(MINICNN_TEST_DATA) / name;
}

}  // namespace minicnn::testing
