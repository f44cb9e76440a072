#pragma once

#include <cstdint>
#include <string_view>

#include "rocesniff/capture/verbs/devices.h"

namespace rocesniff::capture::verbs {

struct Part {
  enum class Roce { kBoth, kV1Only, kNotSniffable };

  std::uint32_t id;
  std::string_view name;
  Driver driver = Driver::kMlx5;
  bool virtual_function = false;
  Roce roce = Roce::kBoth;
};

// By PCI device id, as the mlx4 and mlx5 drivers list them.
inline constexpr Part kParts[] = {
    {25408, "ConnectX", Driver::kMlx4, false, Part::Roce::kNotSniffable},
    {25418, "ConnectX", Driver::kMlx4, false, Part::Roce::kNotSniffable},
    {25448, "ConnectX EN", Driver::kMlx4, false, Part::Roce::kNotSniffable},
    {26418, "ConnectX-2", Driver::kMlx4, false, Part::Roce::kNotSniffable},
    {26428, "ConnectX-2", Driver::kMlx4, false, Part::Roce::kNotSniffable},
    {26438, "ConnectX-2", Driver::kMlx4, false, Part::Roce::kNotSniffable},
    {26448, "ConnectX-2 EN", Driver::kMlx4, false, Part::Roce::kNotSniffable},
    {26468, "ConnectX-2 EN", Driver::kMlx4, false, Part::Roce::kNotSniffable},
    {26478, "ConnectX-2 EN", Driver::kMlx4, false, Part::Roce::kNotSniffable},
    {4099, "ConnectX-3", Driver::kMlx4, false, Part::Roce::kV1Only},
    {4100, "ConnectX-3 VF", Driver::kMlx4, true},
    {4103, "ConnectX-3 Pro", Driver::kMlx4},
    {4113, "Connect-IB"},
    {4114, "Connect-IB VF", Driver::kMlx5, true},
    {4115, "ConnectX-4"},
    {4116, "ConnectX-4 VF", Driver::kMlx5, true},
    {4117, "ConnectX-4 Lx"},
    {4118, "ConnectX-4 Lx VF", Driver::kMlx5, true},
    {4119, "ConnectX-5"},
    {4120, "ConnectX-5 VF", Driver::kMlx5, true},
    {4121, "ConnectX-5 Ex"},
    {4122, "ConnectX-5 Ex VF", Driver::kMlx5, true},
    {4123, "ConnectX-6"},
    {4124, "ConnectX-6 VF", Driver::kMlx5, true},
    {4125, "ConnectX-6 Dx"},
    {4126, "ConnectX VF", Driver::kMlx5, true},
    {4127, "ConnectX-6 Lx"},
    {4129, "ConnectX-7"},
    {4131, "ConnectX-8"},
    {41682, "BlueField"},
    {41683, "BlueField VF", Driver::kMlx5, true},
    {41686, "BlueField-2"},
    {41692, "BlueField-3"},
};

// Verbs give the vendor's IEEE OUI, and sysfs its PCI id.
inline constexpr std::uint32_t kMellanoxOui = 0x02c9;
inline constexpr std::uint32_t kMellanoxPci = 0x15b3;

constexpr const Part* find_part(std::uint32_t vendor, std::uint32_t id) {
  if (vendor != kMellanoxOui && vendor != kMellanoxPci) return nullptr;
  for (const Part& part : kParts) {
    if (part.id == id) return &part;
  }
  return nullptr;
}

}  // namespace rocesniff::capture::verbs
