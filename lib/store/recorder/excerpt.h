#pragma once

#include <cstdint>
#include <vector>

#include "rocesniff/store/record.h"

namespace rocesniff::store {

// Copies of some of one port's records, collected in any order and perhaps more than once.
class Excerpt {
 public:
  struct Entry {
    std::uint64_t number;  // Among its port's packets.
    std::uint32_t offset;
    wire::Link link;
  };

  // Its memory is reserved here, and touched only as it fills.
  explicit Excerpt(std::size_t limit);

  // Where to write the record; null if there is no room.
  std::uint8_t* add(std::uint64_t number, wire::Link link, std::size_t size);
  void add(std::uint64_t number, wire::Link link, Bytes record);

  // In the order of capture, each once.
  std::vector<Entry> in_order() const;
  wire::Frame frame(const Entry& entry) const { return decode_record(entry.link, &bytes_[entry.offset]); }

 private:
  std::vector<std::uint8_t> bytes_;
  std::vector<Entry> entries_;
};

}  // namespace rocesniff::store
