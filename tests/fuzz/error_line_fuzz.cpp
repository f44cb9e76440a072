// What `rocesniff explain` makes of pasted text.

#include "../../tools/rocesniff/explain/clues.cpp"
#include "../../tools/rocesniff/explain/job_log.cpp"
#include "../../tools/rocesniff/explain/log_time.cpp"
#include "rocesniff/analysis/finding.h"
#include "rocesniff/wire/layout.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  rocesniff::tool::JobLog log(1'800'000'000 * rocesniff::kSecond);
  log.add({reinterpret_cast<const char*>(data), size});
  const rocesniff::tool::Question question = std::move(log).finish();
  question.cause_period();
  const rocesniff::tool::Clues& clues = question.clues;
  for (const std::uint32_t qp : clues.qps) {
    if (qp > rocesniff::wire::kMaxQp) __builtin_trap();
  }
  for (const rocesniff::wire::Address& peer : clues.peers) {
    if (rocesniff::wire::Address::parse(peer.to_string()) != peer) __builtin_trap();
  }
  return 0;
}
