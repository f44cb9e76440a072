#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

namespace rocesniff::serve {

// The named values of a request, from a URL's query or a control line. The getters throw UsageError.
class Arguments {
 public:
  // "sort=rate&filter=10.0.0.2+nccl"
  static Arguments from_query(std::string_view query);

  void set(const std::string& name, std::string value) { values_[name] = std::move(value); }
  // Refuses any other name, so that a misspelt one is not taken for no filter at all.
  void allow_only(std::initializer_list<std::string_view> names) const;

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string text(const std::string& name, const std::string& otherwise = {}) const;
  std::uint64_t number(const std::string& name, std::uint64_t otherwise, std::uint64_t most = UINT64_MAX) const;
  bool flag(const std::string& name) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace rocesniff::serve
