#include "rocesniff/base/files.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "rocesniff/base/error.h"

namespace rocesniff {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder.data()), nullptr); }
  void TearDown() override { fs::remove_all(folder); }

  std::string folder = testing::TempDir() + "files-XXXXXX";
};

TEST_F(Files, APrivateFileStaysPrivateWhateverWasLeftBehind) {
  const std::string path = folder + "/out";
  const std::string leftover = path + ".part";
  write_file(leftover, "old");
  fs::permissions(leftover, fs::perms::all);
  write_file(path, "new", 0600);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(read_file(path), "new");
  EXPECT_EQ(read_file(leftover), "old");  // It may be a copy of the daemon's open file.
}

TEST_F(Files, ALinkIsWrittenThroughAndNotReplaced) {
  write_file(folder + "/target", "something longer");
  fs::create_symlink("target", folder + "/link");
  write_file(folder + "/link", "new");
  EXPECT_TRUE(fs::is_symlink(folder + "/link"));
  EXPECT_EQ(read_file(folder + "/target"), "new");
}

TEST_F(Files, FailuresAreTold) {
  EXPECT_THROW(write_file(folder + "/absent/out", "text"), Error);
  write_file(folder + "/out", "12345");
  EXPECT_EQ(read_file(folder + "/out", 5), "12345");
  EXPECT_FALSE(read_file(folder + "/out", 4));
  EXPECT_EQ(errno, EFBIG);
}

}  // namespace
}  // namespace rocesniff
