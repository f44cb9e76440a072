// The configuration file's parser, and those of the values in it.

#include "../../daemon/config_file.cpp"

#include "rocesniff/base/units.h"

namespace rocesniff::service {

// One setting of each shape.
std::span<const Setting> setting_table() {
  static constexpr Setting kShapes[] = {{.name = "dev", .value_name = "DEV", .traits = Setting::kList},
                                        {.name = "dir", .value_name = "DIR"},
                                        {.name = "stay"}};
  return kShapes;
}

}  // namespace rocesniff::service

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const auto attempt = [text](auto parse) {
    try {
      parse(text);
    } catch (const rocesniff::UsageError& error) {
      const std::string shown = rocesniff::printable(error.what());
      if (shown.empty() || rocesniff::printable(shown) != shown) __builtin_trap();
    }
  };
  attempt([](std::string_view content) { rocesniff::service::parse_config(content, "fuzz.conf"); });
  attempt([](std::string_view time) { rocesniff::parse_time(time, rocesniff::kHour); });
  attempt([](std::string_view count) { rocesniff::parse_count(count); });
  attempt(rocesniff::parse_size);
  attempt(rocesniff::parse_duration);
  attempt(rocesniff::parse_byte_rate);
  return 0;
}
