#include "setup/profile.h"

#include <string>
#include <vector>

#include "rocesniff/base/error.h"

namespace rocesniff::simnic {
namespace {

std::vector<Profile> make_profiles() {
  constexpr Nanos kTaiLead = 37 * kSecond;
  const Profile cx5{"cx5", Driver::kMlx5, 4119, "16.35.3006"};
  const Profile cx6dx{"cx6dx", Driver::kMlx5, 4125, "22.39.1002", 200, 32768, 1'000'000, 31, kTaiLead};
  const Profile cx7{"cx7", Driver::kMlx5, 4129, "28.39.1002", 400, 32768, 1'000'000, 31, kTaiLead};
  const Profile cx3pro{"cx3pro", Driver::kMlx4, 4103, "2.42.5000", 40, 16351, 427'000};
  const Profile rxe{"rxe", Driver::kRxe, 0, "0.0.0", 10, 1 << 20, 0};

  std::vector<Profile> all{cx5, cx6dx, cx7, cx3pro, rxe};
  const auto variant = [&all](const Profile& base, std::string_view name) -> Profile& {
    all.push_back(base);
    all.back().name = name;
    return all.back();
  };
  variant(cx7, "cx7-realtime").free_running_stamps = false;
  variant(cx5, "cx5-ib").infiniband = true;
  variant(cx3pro, "cx3pro-nosteering").sniffer_rule = false;
  variant(cx3pro, "cx3pro-ib").infiniband = true;
  Profile& cx3 = variant(cx3pro, "cx3");
  cx3.part_id = 4099;
  cx3.roce_v2 = false;
  Profile& vf = variant(cx5, "vf");
  vf.part_id = 4120;
  vf.virtual_function = true;
  vf.sniffer_rule = false;
  return all;
}

}  // namespace

const Profile& find_profile(std::string_view name) {
  // Never destroyed: the card's thread runs until the process is gone.
  static const auto& profiles = *new std::vector<Profile>(make_profiles());
  std::string names;
  for (const Profile& profile : profiles) {
    if (profile.name == name) return profile;
    names += (names.empty() ? "" : ", ") + std::string(profile.name);
  }
  throw UsageError("there is no profile '" + std::string(name) + "'; choose from " + names);
}

}  // namespace rocesniff::simnic
