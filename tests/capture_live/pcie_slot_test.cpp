#include "rocesniff/capture/verbs/pcie_slot.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "rocesniff/base/files.h"

namespace rocesniff::capture::verbs {
namespace {

namespace fs = std::filesystem;

constexpr double kGigabit = 1e9 / 8;

// A sysfs with 100 Gb/s ports in slots of PCIe 4 x16, which carry 252 Gb/s before framing.
class PcieSlotTest : public testing::Test {
 protected:
  static constexpr double kCapacity = 0.9 * 252.06;

  ~PcieSlotTest() override { fs::remove_all(root_); }

  void put(const std::string& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    write_file(root_ / path, text + "\n");
  }

  void add_card(const std::string& name, const std::string& address, const std::string& state = "4: ACTIVE") const {
    put("pci/" + address + "/current_link_speed", "16.0 GT/s PCIe");
    put("pci/" + address + "/current_link_width", "16");
    put("ib/" + name + "/ports/1/rate", "100 Gb/sec (4X EDR)");
    put("ib/" + name + "/ports/1/state", state);
    put("ib/" + name + "/ports/1/gids/0", "fe80::1");
    fs::create_symlink(root_ / "pci" / address, root_ / "ib" / name / "device");
  }

  std::optional<PcieSlot> find() const { return PcieSlot::find(root_ / "ib/mlx5_0", 1); }

  // Gb/s to spare after some seconds in which mlx5_0 receives and sniffs at these rates.
  double spare_beside(double received, double sniffed) const {
    PcieSlot slot = find().value();
    for (int second = 1; second <= 3; ++second) {
      const auto words = static_cast<std::uint64_t>(second * received * kGigabit / 4);
      put("ib/mlx5_0/ports/1/counters/port_rcv_data", std::to_string(words));
      slot.update(static_cast<std::uint64_t>(second * sniffed * kGigabit), second * kSecond);
    }
    return slot.spare() / kGigabit;
  }

 private:
  fs::path root_ = testing::TempDir() + "pcie-slot-" + std::to_string(getpid());
};

TEST_F(PcieSlotTest, AssumesLineRateUntilTheSnifferNeedsMore) {
  add_card("mlx5_0", "0000:3b:00.0");
  EXPECT_NEAR(spare_beside(30, 1), kCapacity - 100, 0.1);
  EXPECT_NEAR(spare_beside(30, 100), kCapacity - 30, 0.1);
  put("pci/0000:3b:00.0/sriov_numvfs", "8");
  EXPECT_NEAR(spare_beside(30, 100), kCapacity - 100, 0.1) << "the counter leaves the VFs' traffic out";
}

TEST_F(PcieSlotTest, IsSharedByTheLivePortsOfOneCard) {
  add_card("mlx5_0", "0000:3b:00.0");
  add_card("mlx5_1", "0000:3b:00.1");
  add_card("mlx5_2", "0000:3b:00.2", "1: DOWN");
  add_card("mlx5_3", "0000:5e:00.0");
  EXPECT_NEAR(spare_beside(0, 0), (kCapacity - 200) / 2, 0.1);
}

TEST_F(PcieSlotTest, LeavesALittleInASlotThatIsTooNarrowAndSetsNoBoundInOneThatIsUnknown) {
  add_card("mlx5_0", "0000:3b:00.0");
  put("pci/0000:3b:00.0/current_link_width", "4");
  EXPECT_NEAR(spare_beside(100, 10), 0.02 * kCapacity / 4, 0.01);
  put("pci/0000:3b:00.0/current_link_speed", "Unknown");
  EXPECT_FALSE(find());
}

}  // namespace
}  // namespace rocesniff::capture::verbs
