#include <gtest/gtest.h>

#include "rocesniff/capture/verbs/devices.h"

namespace rocesniff::capture {
namespace {

std::vector<RdmaPort> mixed_host() {
  const OpenError never(OpenError::Kind::kUnsupported, "", {"infiniband_link", "cause", "fix"});
  return {{.name = {"mlx4_0", 1}, .netdev = "ib0", .obstacle = never},
          {.name = {"mlx4_0", 2}, .netdev = "eth2"},
          {.name = {"mlx5_0", 1}, .netdev = "eth0"},
          {.name = {"mlx5_1", 1}, .netdev = "eth1", .virtual_function = true},
          {.name = {"mlx5_2", 1}, .netdev = "ib1", .obstacle = never}};
}

std::string chosen(const PortSelection& selection) {
  std::string names;
  for (const PortName& name : select_ports(selection, mixed_host()))
    names += (names.empty() ? "" : " ") + name.to_string();
  return names;
}

TEST(SelectPorts, GlobsTakeWhatCanBeSniffed) {
  EXPECT_EQ(chosen({{"all"}}), "mlx4_0:2 mlx5_0:1 mlx5_1:1");
  EXPECT_EQ(chosen({{"mlx5_*"}}), "mlx5_0:1 mlx5_1:1");
  EXPECT_EQ(chosen({{"*:2"}}), "mlx4_0:2");
  EXPECT_EQ(chosen({{"bnxt*"}}), "");
  EXPECT_EQ(chosen({{"all"}, {"eth1", "mlx4_*"}}), "mlx5_0:1");
}

TEST(SelectPorts, NamesAreTakenAsTheyAre) {
  EXPECT_EQ(chosen({{"eth2"}}), "mlx4_0:2");
  EXPECT_EQ(chosen({{"mlx4_0"}}), "mlx4_0:2");
  EXPECT_EQ(chosen({{"mlx5_2", "mlx5_9:2"}}), "mlx5_2:1 mlx5_9:2");
  EXPECT_EQ(chosen({{"mlx5_0", "eth0", "mlx5_0:1"}}), "mlx5_0:1");
}

TEST(SelectPorts, TheDefaultIsTheOnlyPort) {
  EXPECT_THROW(chosen({}), UsageError);
  EXPECT_EQ(chosen({{}, {"mlx4_0"}}), "mlx5_0:1");
  EXPECT_THROW(chosen({{}, {"all"}}), UsageError);
}

TEST(SelectPorts, RefusesWordsThatNameNoPort) {
  for (const char* word : {"", ":1", "mlx5_0:", "mlx5_0:0", "mlx5_0:256", "mlx5_0:x", "../mlx5_0"}) {
    EXPECT_THROW(chosen({{word}}), UsageError) << word;
  }
}

}  // namespace
}  // namespace rocesniff::capture
