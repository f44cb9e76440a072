#include <fcntl.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <rapidcheck/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "made_files.h"
#include "rocesniff/base/fd.h"
#include "rocesniff/base/files.h"
#include "rocesniff/capture/file/file_source.h"

namespace rocesniff::capture {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using MergeTest = FileTest;

RC_GTEST_FIXTURE_PROP(MergeTest, OrdersByTimeAndLosesNothing, ()) {
  const auto files = *rc::gen::scale(0.3, rc::gen::arbitrary<std::vector<std::vector<std::uint8_t>>>());
  std::vector<std::string> paths;
  std::vector<SeenFrame> expected;
  for (std::vector<std::uint8_t> times : files) {
    std::sort(times.begin(), times.end());
    std::vector<SeenFrame> frames;
    frames.reserve(times.size());
    for (const std::uint8_t time : times) frames.push_back({time, std::to_string(expected.size() + frames.size())});
    paths.push_back(write(pcap_of(frames), std::to_string(paths.size())));
    expected.insert(expected.end(), frames.begin(), frames.end());
  }
  Merge merge(paths);
  const std::vector<SeenFrame> merged = drain(merge);
  RC_ASSERT(std::is_sorted(merged.begin(), merged.end(), [](const auto& a, const auto& b) { return a.time < b.time; }));
  RC_ASSERT(std::is_permutation(merged.begin(), merged.end(), expected.begin(), expected.end()));
}

TEST_F(MergeTest, FollowsARenamedFileAndReportsADeletedOne) {
  const std::string oldest = write(pcap_of({{1, "deleted"}}), "1.pcap");
  write(pcap_of({{2, "kept"}}), "2.pcap");
  const std::string open = write(pcap_of({{3, "renamed"}}), "3.pcap.part");
  write("some notes", "README");
  Merge merge({folder_}, noting_warnings());
  std::filesystem::remove(oldest);
  std::filesystem::rename(open, folder_ + "/3.thinned.pcap");

  EXPECT_FALSE(merge.next().value().file->thinned);
  EXPECT_TRUE(merge.next().value().file->thinned);
  EXPECT_FALSE(merge.next());
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("1.pcap: rotated away")));
  EXPECT_FALSE(merge.damaged());
}

class FileSourceTest : public FileTest {
 protected:
  Poll wait_for_poll(Source& source) {
    for (;;) {
      source.arm();
      const Poll poll = source.poll(frames_);
      pollfd readable{source.wait_fd(), POLLIN, 0};
      const bool woken = poll.count > 0 || poll.ended || ::poll(&readable, 1, 60'000) == 1;
      source.woke();
      EXPECT_TRUE(woken);
      if (poll.count > 0 || poll.ended || !woken) return poll;
    }
  }

  std::string fifo() const {
    EXPECT_EQ(mkfifo((folder_ + "/fifo").c_str(), 0600), 0);
    return folder_ + "/fifo";
  }

  std::array<wire::Frame, 100> frames_;
};

TEST_F(FileSourceTest, FramesStayValidUntilReleased) {
  std::vector<SeenFrame> expected;
  for (Nanos time = 1; time <= 30'000; ++time) expected.push_back({time, std::to_string(time) + std::string(200, '.')});
  const std::unique_ptr<Source> source = open_file_source(write(pcap_of(expected)));
  std::vector<SeenFrame> found;
  for (bool ended = false; !ended;) {
    std::vector<wire::Frame> held;
    std::vector<std::uint64_t> tokens;
    while (tokens.size() < 40 && !ended) {
      const Poll poll = wait_for_poll(*source);
      held.insert(held.end(), frames_.begin(), frames_.begin() + static_cast<std::ptrdiff_t>(poll.count));
      if (poll.count > 0) tokens.push_back(poll.token);
      ended = poll.ended;
    }
    for (const wire::Frame& frame : held) found.push_back(seen(frame, wire::Link::kEthernet));
    for (const std::uint64_t token : tokens) source->release(token);
  }
  EXPECT_TRUE(found == expected);
  EXPECT_EQ(source->service().failure, "");
}

TEST_F(FileSourceTest, AQuietPipeDeliversALoneFrameAndCanBeLeft) {
  const std::string path = fifo();
  const std::unique_ptr<Source> source = open_file_source(path);
  EXPECT_FALSE(source->poll(frames_).ended);
  const Fd writer(open(path.c_str(), O_WRONLY));
  const std::string bytes = pcap_of({{5, "alone"}});
  ASSERT_EQ(write_all(writer.get(), bytes.data(), bytes.size()), 0);

  const Poll poll = wait_for_poll(*source);
  EXPECT_EQ(poll.count, 1);
  EXPECT_EQ(poll.now, 5);
  source->detach();
  EXPECT_TRUE(wait_for_poll(*source).ended);
  EXPECT_EQ(source->service().failure, "");
}

TEST_F(FileSourceTest, APipeThatBringsNoCaptureFails) {
  const std::string path = fifo();
  const std::unique_ptr<Source> source = open_file_source(path);
  std::ofstream(path) << "Initiating resources ...\n";
  EXPECT_TRUE(wait_for_poll(*source).ended);
  EXPECT_THAT(source->service().failure, HasSubstr("it is text"));
}

}  // namespace
}  // namespace rocesniff::capture
