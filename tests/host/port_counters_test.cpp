#include "rocesniff/host/port_counters.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>
#include <set>

#include "rocesniff/base/fd.h"
#include "rocesniff/base/files.h"

namespace rocesniff::host {
namespace {

class PortCountersTest : public testing::Test {
 protected:
  PortCountersTest() {
    std::filesystem::create_directories(path("counters"));
    std::filesystem::create_directories(path("hw_counters"));
  }
  ~PortCountersTest() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& file) const { return folder_ + "/ports/1/" + file; }
  void set(const std::string& file, const std::string& value) const { write_file(path(file), value + "\n"); }

  // On a busy machine any read may miss its round.
  std::optional<CounterReading> read_until(std::string_view name, std::optional<std::uint64_t> value) {
    for (const Nanos deadline = steady_now() + kMinute; steady_now() < deadline;) {
      if (CounterReading reading = counters_->read(); reading.find(name) == value) return reading;
    }
    return std::nullopt;
  }

  std::string folder_ = testing::TempDir() + "rocesniff-counters-" + std::to_string(getpid());
  std::optional<PortCounters> counters_{PortLocation{folder_, 1, "lo"}};
};

TEST_F(PortCountersTest, LeavesOutWhatTheCardLacks) {
  set("hw_counters/np_cnp_sent", "12");
  set("counters/port_rcv_packets", "N/A (no PMA)");
  const auto reading = read_until("np_cnp_sent", 12);
  ASSERT_TRUE(reading);
  EXPECT_EQ(reading->values.size(), 1U);
  EXPECT_FALSE(reading->rdma_packets_received());
  EXPECT_FALSE(reading->link_up.has_value());
}

TEST_F(PortCountersTest, ExportsDataInBytes) {
  set("counters/port_rcv_data", "100");
  EXPECT_EQ(read_until("port_rcv_data_bytes", 100).value().values.at(0).exported_value(), 400);
}

TEST_F(PortCountersTest, CarriesOnWhenTheDeviceComesBack) {
  set("hw_counters/out_of_buffer", "500");
  ASSERT_TRUE(read_until("out_of_buffer", 500));
  counters_->move_to({});
  const CounterReading away = counters_->read();
  EXPECT_EQ(away.values.at(0).total, 500U);
  EXPECT_FALSE(away.values.at(0).fresh);

  set("hw_counters/out_of_buffer", "7");
  counters_->move_to({folder_, 1, ""});
  EXPECT_TRUE(read_until("out_of_buffer", 507));
}

TEST_F(PortCountersTest, FilesThatHangHoldUpNeitherTheOthersNorTheEnd) {
  const std::string pipes[] = {path("counters/port_rcv_packets"), path("hw_counters/np_cnp_sent")};
  std::vector<Fd> writers;
  for (const std::string& pipe : pipes) {
    ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
    writers.emplace_back(open(pipe.c_str(), O_RDWR));
  }
  for (const std::uint64_t value : {1, 2, 3}) {
    set("hw_counters/resp_cqe_error", std::to_string(value));
    ASSERT_TRUE(read_until("resp_cqe_error", value));
  }

  ASSERT_EQ(write_all(writers[1].get(), "77\n", 3), 0);
  writers[1].reset();
  EXPECT_TRUE(read_until("np_cnp_sent", 77)) << "a late answer still counts";
  counters_.reset();
}

TEST_F(PortCountersTest, AnUnreadableCounterIsNamedOnceAndLeftAloneUntilTheDeviceComesBack) {
  set("hw_counters/np_cnp_sent", "N/A");
  std::string warning;
  for (int round = 0; round < 100 && warning.empty(); ++round) {
    counters_->read();
    warning = counters_->take_warning();
  }
  EXPECT_NE(warning.find("np_cnp_sent (no number is given)"), std::string::npos) << warning;

  set("hw_counters/np_cnp_sent", "5");
  set("hw_counters/resp_cqe_error", "1");
  EXPECT_FALSE(read_until("resp_cqe_error", 1).value().find("np_cnp_sent"));
  EXPECT_EQ(counters_->take_warning(), "");
  counters_->move_to({folder_, 1, "lo"});
  EXPECT_TRUE(read_until("np_cnp_sent", 5));
}

TEST(PollPace, FollowsTheCostAndTheNumberOfPorts) {
  PollPace pace;
  for (const Nanos cost : {kSecond, 2 * kMillisecond, 3 * kMillisecond}) pace.costly.add(cost);
  EXPECT_EQ(pace.costly_period(1), kSecond) << "one reading that lost its CPU changes nothing";
  EXPECT_EQ(pace.costly_period(8), 5 * kSecond);
  for (int i = 0; i < 3; ++i) {
    pace.costly.add(25 * kMillisecond);
    pace.cheap.add(40 * kMillisecond);
  }
  EXPECT_EQ(pace.costly_period(8), 20 * kSecond);
  EXPECT_EQ(pace.costly_period(8, true), 4 * kSecond);
  EXPECT_EQ(pace.cheap_period(), 2 * kSecond);
}

TEST(CounterTable, NamesAreUniqueAndFitForMetrics) {
  std::set<std::string_view> names;
  for (const CounterInfo& info : counter_table()) {
    EXPECT_TRUE(names.insert(info.name()).second) << info.name();
    EXPECT_EQ(info.name().find_first_not_of("abcdefghijklmnopqrstuvwxyz_"), std::string_view::npos) << info.name();
  }
}

}  // namespace
}  // namespace rocesniff::host
