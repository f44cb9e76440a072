#include "rocesniff/store/recorder/excerpt.h"

#include <algorithm>

namespace rocesniff::store {

Excerpt::Excerpt(std::size_t limit) {
  constexpr std::size_t kSmallRecord = 64;
  bytes_.reserve(limit);
  entries_.reserve(limit / kSmallRecord);
}

std::uint8_t* Excerpt::add(std::uint64_t number, wire::Link link, std::size_t size) {
  const std::size_t offset = bytes_.size();
  if (offset + size > bytes_.capacity() || entries_.size() == entries_.capacity()) return nullptr;
  entries_.push_back({number, static_cast<std::uint32_t>(offset), link});
  bytes_.resize(offset + size);
  return &bytes_[offset];
}

void Excerpt::add(std::uint64_t number, wire::Link link, Bytes record) {
  if (std::uint8_t* room = add(number, link, record.size())) std::memcpy(room, record.data(), record.size());
}

std::vector<Excerpt::Entry> Excerpt::in_order() const {
  std::vector<Entry> entries = entries_;
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.number < b.number; });
  const auto same = [](const Entry& a, const Entry& b) { return a.number == b.number; };
  entries.erase(std::unique(entries.begin(), entries.end(), same), entries.end());
  return entries;
}

}  // namespace rocesniff::store
