#include "rocesniff/capture/verbs/pcie_slot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "rocesniff/capture/sysfs.h"

namespace rocesniff::capture::verbs {
namespace {

// A write of 256 bytes has about 24 of framing, and the link layer takes a little more.
constexpr double kPayloadShare = 0.9;
// Of the slot. A port that leaves nothing is still looked at now and then.
constexpr double kLeastShare = 0.02;
constexpr Nanos kBetweenUpdates = 250 * kMillisecond;
constexpr double kBytesInAGigabit = 1e9 / 8;

// Of "16.0 GT/s PCIe" or "100 Gb/sec (4X EDR)"; 0 of "Unknown".
double leading_number(const std::string& path) { return std::strtod(sysfs::text(path).c_str(), nullptr); }

// The functions of one card differ only after the dot of 0000:3b:00.1.
std::filesystem::path card_address(const std::string& device_path) {
  std::error_code missing;
  return std::filesystem::canonical(device_path + "/device", missing).replace_extension();
}

}  // namespace

std::optional<PcieSlot> PcieSlot::find(const std::string& device_path, int port) {
  const double gigatransfers = leading_number(device_path + "/device/current_link_speed");
  const double lanes = leading_number(device_path + "/device/current_link_width");
  if (!(gigatransfers > 0 && lanes > 0 && lanes <= 32)) return std::nullopt;
  PcieSlot slot;
  slot.name_ = fmt::format("PCIe {:g} GT/s x{:g}", gigatransfers, lanes);
  const double line_code = gigatransfers < 8 ? 8.0 / 10 : 128.0 / 130;
  slot.capacity_ = gigatransfers * lanes * kBytesInAGigabit * line_code * kPayloadShare;
  slot.add_wires(device_path, port);
  const std::filesystem::path own(device_path);
  for (const std::string& name : sysfs::entries(own.parent_path())) {
    const std::string other = own.parent_path() / name;
    if (name != own.filename() && card_address(other) == card_address(device_path)) slot.add_wires(other, 0);
  }
  slot.spare_ = slot.spare_at_line_rate();
  return slot;
}

void PcieSlot::add_wires(const std::string& device_path, int own_port) {
  if (own_port == 0 && sysfs::exists(device_path + "/device/physfn")) return;
  uncounted_traffic_ |= sysfs::number(device_path + "/device/sriov_numvfs").value_or(0) > 0;
  // No card has more than two ports to a function. Any others are representors.
  for (int port = 1; port <= std::max(2, own_port); ++port) {
    const std::string folder = fmt::format("{}/ports/{}", device_path, port);
    if (port == own_port || (sysfs::exists(folder + "/gids/0") && sysfs::text(folder + "/state").starts_with('4')))
      wires_.push_back({folder, leading_number(folder + "/rate") * kBytesInAGigabit});
  }
}

double PcieSlot::spare_beside(double traffic) const {
  return std::max(capacity_ - traffic, capacity_ * kLeastShare) / static_cast<double>(wires_.size());
}

double PcieSlot::spare_at_line_rate() const {
  double traffic = 0;
  for (const Wire& wire : wires_) traffic += wire.line_rate;
  return spare_beside(traffic);
}

void PcieSlot::update(std::uint64_t sniffed, Nanos now) {
  if (now - updated_at_ < kBetweenUpdates) return;
  const double seconds = to_seconds(now - std::exchange(updated_at_, now));
  const double sniffing = static_cast<double>(sniffed - std::exchange(sniffed_, sniffed)) / seconds;
  // Each reading is a firmware command. While the sniffer would fit beside ports at their line rate, none is needed.
  const bool measure = !uncounted_traffic_ && sniffing > spare_at_line_rate() / 4;
  double traffic = 0;
  for (Wire& wire : wires_) {
    // Only what is received goes the way of the copies. The counter's unit is four bytes.
    const auto before =
        std::exchange(wire.received, measure ? sysfs::number(wire.folder + "/counters/port_rcv_data") : std::nullopt);
    const bool known = before && wire.received >= before;
    traffic +=
        known ? std::min(4 * static_cast<double>(*wire.received - *before) / seconds, wire.line_rate) : wire.line_rate;
  }
  spare_ = spare_beside(traffic);
}

}  // namespace rocesniff::capture::verbs
