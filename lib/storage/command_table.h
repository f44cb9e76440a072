#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "rocesniff/base/time.h"
#include "rocesniff/storage/message.h"

namespace rocesniff::storage {

// A command that waits for its completion. "Net" times leave out what the connection has lost to the network.
struct Outstanding {
  static constexpr std::uint32_t kNone = 0xffffffff;

  Command command;
  std::uint32_t slot = kNone;
  std::uint32_t id = 0;
  std::uint32_t psn = 0;
  std::uint32_t older = kNone;  // Its neighbours on its connection.
  std::uint32_t newer = kNone;
  bool has_data = false;
  bool data_went_to_client = false;  // The last RDMA WRITE to its buffer has ended.
  bool doubtful = false;
  bool overdue = false;
  std::uint64_t frame = 0;
  Nanos start = 0;
  Nanos net_start = 0;
  Nanos net_data_start = 0;
  Nanos net_data_end = 0;
  Nanos silence = 0;
};

// The outstanding commands of a port, by identifier, by remote key, and for each connection in order of age. A pointer
// to one is valid until the next add().
class CommandTable {
 public:
  struct List {
    std::uint32_t oldest = Outstanding::kNone;
    std::uint32_t newest = Outstanding::kNone;
    std::uint32_t size = 0;
  };

  explicit CommandTable(std::size_t limit) : limit_(limit) {}

  // Null, and counted, if the table is full. No command of the slot may have this identifier.
  Outstanding* add(List& list, std::uint32_t slot, std::uint32_t id, const Command& command);
  void remove(List& list, Outstanding& entry);

  Outstanding* with_id(std::uint32_t slot, std::uint32_t id) { return find(by_id_, slot, id); }
  // Of commands that share a key, only the newest is found.
  Outstanding* with_buffer(std::uint32_t slot, std::uint32_t key, std::uint64_t address);
  Outstanding* oldest(const List& list) { return at(list.oldest); }
  Outstanding* next(const Outstanding& entry) { return at(entry.newer); }

  std::uint64_t left_out() const { return left_out_; }

 private:
  using Index = absl::flat_hash_map<std::uint64_t, std::uint32_t>;

  static std::uint64_t key_of(std::uint32_t slot, std::uint32_t number) { return std::uint64_t{slot} << 32 | number; }
  Outstanding* at(std::uint32_t place) { return place == Outstanding::kNone ? nullptr : &entries_[place]; }
  Outstanding* find(const Index& index, std::uint32_t slot, std::uint32_t number);

  std::size_t limit_;
  std::vector<Outstanding> entries_;
  std::uint32_t free_ = Outstanding::kNone;  // Linked by `newer`.
  Index by_id_;
  Index by_key_;
  std::uint64_t left_out_ = 0;
};

}  // namespace rocesniff::storage
