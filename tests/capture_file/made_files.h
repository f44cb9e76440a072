#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "rocesniff/capture/file/merge.h"

// Capture files put together byte by byte, from the formats' specifications.
namespace rocesniff::capture {

inline std::string number(std::uint64_t value, int size, bool big_endian = false) {
  std::string bytes;
  for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> 8 * (big_endian ? size - 1 - i : i));
  return bytes;
}

inline std::string pcap_header(std::uint32_t link_type = 1) {
  return number(0xa1b23c4d, 4) + number(2, 2) + number(4, 2) + number(0, 8) + number(262144, 4) + number(link_type, 4);
}

inline std::string pcap_record(Nanos time, const std::string& bytes) {
  return number(time / kSecond, 4) + number(time % kSecond, 4) + number(bytes.size(), 4) + number(bytes.size(), 4) +
         bytes;
}

struct SeenFrame {
  Nanos time = 0;
  std::string bytes;
  wire::Link link = wire::Link::kEthernet;

  bool operator==(const SeenFrame&) const = default;
};

inline SeenFrame seen(const wire::Frame& frame, wire::Link link) {
  return {frame.time, std::string(frame.bytes().begin(), frame.bytes().end()), link};
}

inline std::string pcap_of(const std::vector<SeenFrame>& frames) {
  std::string file = pcap_header();
  for (const SeenFrame& frame : frames) file += pcap_record(frame.time, frame.bytes);
  return file;
}

class FileTest : public testing::Test {
 protected:
  FileTest() {
    folder_ = testing::TempDir() + "capture_file_XXXXXX";
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
  }
  ~FileTest() override { std::filesystem::remove_all(folder_); }

  std::string write(const std::string& content, const std::string& name = "test.pcap") const {
    std::ofstream(folder_ + "/" + name, std::ios::binary) << content;
    return folder_ + "/" + name;
  }

  MergeOptions noting_warnings() {
    return {.warn = [this](const std::string& message) { warnings_.push_back(message); }};
  }

  static std::vector<SeenFrame> drain(Merge& merge) {
    std::vector<SeenFrame> frames;
    while (const std::optional<FileBatch> batch = merge.next()) {
      EXPECT_EQ(batch->first_number, frames.size() + 1);
      for (const wire::Frame& frame : batch->frames) frames.push_back(seen(frame, batch->link));
    }
    return frames;
  }

  std::vector<SeenFrame> read(const std::string& path) {
    warnings_.clear();
    Merge merge({path}, noting_warnings());
    std::vector<SeenFrame> frames = drain(merge);
    damaged_ = merge.damaged();
    return frames;
  }

  std::string folder_;
  std::vector<std::string> warnings_;
  bool damaged_ = false;
};

}  // namespace rocesniff::capture
