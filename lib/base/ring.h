#pragma once

#include <boost/lockfree/spsc_queue.hpp>

namespace rocesniff {

// One producer and one consumer, no locks. Each call reads the other side's index, so pass batches, not packets.
template <typename T>
using Ring = boost::lockfree::spsc_queue<T>;

}  // namespace rocesniff
