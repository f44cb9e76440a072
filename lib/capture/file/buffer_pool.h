#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "rocesniff/base/mapping.h"

namespace rocesniff::capture {

// Read buffers, which live on for as long as a batch refers to them. One thread takes and drops them.
class BufferPool {
 public:
  // One that nothing else refers to.
  std::shared_ptr<Mapping> take(std::size_t size) {
    std::erase_if(buffers_, [size](const std::shared_ptr<Mapping>& buffer) { return buffer->size() != size; });
    for (const std::shared_ptr<Mapping>& buffer : buffers_) {
      if (buffer.use_count() == 1) return buffer;
    }
    return buffers_.emplace_back(std::make_shared<Mapping>(size, Mapping::Pages::kOrdinary));
  }

 private:
  std::vector<std::shared_ptr<Mapping>> buffers_;
};

}  // namespace rocesniff::capture
