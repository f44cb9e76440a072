#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rocesniff/store/journal/block_pool.h"
#include "rocesniff/store/recorder/excerpt.h"

namespace rocesniff::store {

// What goes into one saved pcap: single packets, then whole blocks of the journal. A pcap has one link type, so
// packets of another than the newest one's are left out.
class Contents {
 public:
  struct Span {
    std::uint64_t packets = 0;
    Nanos first_time = 0;
    Nanos journal_time = 0;  // Of the first block's first packet.
    Nanos whole_time = 0;    // The same, or later if overload left packets out. Only snapshots have it.
    Nanos last_time = 0;
  };

  // Takes the port's blocks out of `pins`, which are newest first, as far back as they are unbroken and fit in `limit`.
  void take_journal(std::vector<Pin>& pins, const PortJournalState& port_state, std::uint64_t limit);
  // Those of `entries`, in order, that came before the blocks; the newest that fit in `limit`. It borrows their bytes.
  void take_excerpt(const Excerpt& excerpt, const std::vector<Excerpt::Entry>& entries, std::uint64_t limit);

  Span span() const;
  std::uint64_t file_size() const { return size_; }
  // Gives each block back as soon as it is written. Throws Error.
  void write(const std::string& path);

 private:
  struct Piece {
    Pin block;
    std::uint32_t first;
    std::uint32_t end;
  };

  std::optional<wire::Link> link_;
  std::vector<wire::Frame> frames_;
  std::vector<Piece> pieces_;
  std::uint64_t journal_start_ = UINT64_MAX;  // The number of its first packet.
  Span journal_;
  std::uint64_t size_ = kFileHeaderSize;
};

}  // namespace rocesniff::store
