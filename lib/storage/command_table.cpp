#include "rocesniff/storage/command_table.h"

#include <utility>

namespace rocesniff::storage {

Outstanding* CommandTable::add(List& list, std::uint32_t slot, std::uint32_t id, const Command& command) {
  if (free_ == Outstanding::kNone) {
    if (entries_.size() == limit_) {
      ++left_out_;
      return nullptr;
    }
    free_ = static_cast<std::uint32_t>(entries_.size());
    entries_.emplace_back();
  }
  const std::uint32_t place = std::exchange(free_, entries_[free_].newer);
  entries_[place] = {.command = command, .slot = slot, .id = id, .older = list.newest};
  (list.size++ == 0 ? list.oldest : entries_[list.newest].newer) = place;
  list.newest = place;
  by_id_.emplace(key_of(slot, id), place);
  if (command.buffer.length != 0) by_key_.insert_or_assign(key_of(slot, command.buffer.key), place);
  return &entries_[place];
}

void CommandTable::remove(List& list, Outstanding& entry) {
  const auto place = static_cast<std::uint32_t>(&entry - entries_.data());
  by_id_.erase(key_of(entry.slot, entry.id));
  if (entry.command.buffer.length != 0) {
    const auto found = by_key_.find(key_of(entry.slot, entry.command.buffer.key));
    if (found != by_key_.end() && found->second == place) by_key_.erase(found);
  }
  (list.oldest == place ? list.oldest : entries_[entry.older].newer) = entry.newer;
  (list.newest == place ? list.newest : entries_[entry.newer].older) = entry.older;
  --list.size;
  entry.newer = std::exchange(free_, place);
}

Outstanding* CommandTable::with_buffer(std::uint32_t slot, std::uint32_t key, std::uint64_t address) {
  Outstanding* entry = find(by_key_, slot, key);
  return entry != nullptr && address - entry->command.buffer.address < entry->command.buffer.length ? entry : nullptr;
}

Outstanding* CommandTable::find(const Index& index, std::uint32_t slot, std::uint32_t number) {
  const auto found = index.find(key_of(slot, number));
  return found == index.end() ? nullptr : &entries_[found->second];
}

}  // namespace rocesniff::storage
