#include "rocesniff/store/extract/batch_decoder.h"

#include <utility>

#include "rocesniff/base/units.h"

namespace rocesniff::store {

BatchDecoder::BatchDecoder(capture::Merge& merge, wire::DecodeOptions options)
    : merge_(merge), options_(std::move(options)) {
  start_filling({});
}

bool BatchDecoder::exchange(ChosenBatch& batch) {
  if (taken_ == current_.filled) {
    Group spent = std::exchange(current_, next_.get());
    taken_ = 0;
    start_filling(std::move(spent));
    if (current_.filled == 0) return false;
  }
  std::swap(batch, current_.batches[taken_++]);
  return true;
}

void BatchDecoder::start_filling(Group group) {
  next_ = std::async(merge_.has_pipe() ? std::launch::deferred : std::launch::async, &BatchDecoder::fill, this,
                     std::move(group));
}

BatchDecoder::Group BatchDecoder::fill(Group group) {
  // Enough to be worth a thread, and little enough to stay in the shared cache.
  constexpr std::size_t kGroupPackets = 1 << 14;
  constexpr std::uint64_t kGroupBytes = 4 * kMiB;
  for (ChosenBatch& spent : group.batches) spent.bytes.reset();
  group.filled = 0;
  const std::size_t most_packets = merge_.has_pipe() ? 1 : kGroupPackets;
  for (std::uint64_t packets = 0, bytes = 0; packets < most_packets && bytes < kGroupBytes;) {
    std::optional<capture::FileBatch> next = merge_.next();
    if (!next) break;
    if (group.filled == group.batches.size()) group.batches.emplace_back();
    ChosenBatch& batch = group.batches[group.filled++];
    batch.frames.assign(next->frames.begin(), next->frames.end());
    batch.packets.resize(batch.frames.size());
    batch.link = options_.link = next->link;
    batch.first_in_file = next->first_in_file;
    batch.file = next->file;
    batch.bytes = std::move(next->bytes);
    wire::decode(batch.frames, options_, batch.packets);
    packets += batch.frames.size();
    bytes += batch.size();
  }
  return group;
}

}  // namespace rocesniff::store
