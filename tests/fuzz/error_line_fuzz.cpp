// What `rocesniff explain` makes of pasted text.

#include "../../tools/rocesniff/explain/clues.cpp"
#include "rocesniff/analysis/finding.h"
#include "rocesniff/wire/layout.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const rocesniff::tool::Clues clues = rocesniff::tool::find_clues({reinterpret_cast<const char*>(data), size});
  for (const std::uint32_t qp : clues.qps) {
    if (qp > rocesniff::wire::kMaxQp) __builtin_trap();
  }
  for (const rocesniff::wire::Address& peer : clues.peers) {
    if (rocesniff::wire::Address::parse(peer.to_string()) != peer) __builtin_trap();
  }
  return 0;
}
