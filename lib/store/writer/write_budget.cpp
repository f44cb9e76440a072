#include "rocesniff/store/writer/write_budget.h"

#include <algorithm>

#include "rocesniff/base/units.h"

namespace rocesniff::store {
namespace {

FairShare bucket_for(std::uint64_t bytes_per_second, double burst_seconds, std::size_t ports) {
  const auto rate = static_cast<double>(bytes_per_second);
  return {rate, burst_seconds * rate, ports};
}

}  // namespace

WriteBudget::WriteBudget(std::uint64_t bytes_per_second, std::size_t ports, std::uint64_t allowance)
    : allowance_(allowance),
      ordinary_(bucket_for(bytes_per_second, 1, ports)),
      // A link that corrupts everything makes every packet notable, so even those have a limit.
      notable_(bucket_for(std::max(bytes_per_second, kMiB), 16, ports)),
      cnps_(bucket_for(bytes_per_second / 10, 1, ports)),
      spent_(ports) {}

void WriteBudget::refill(Nanos now) {
  for (FairShare* bucket : {&ordinary_, &notable_, &cnps_}) bucket->refill(now);
  for (std::size_t port = 0; port < spent_.size(); ++port) {
    if (ordinary_.full(port)) spent_[port] = false;
  }
}

bool WriteBudget::admit_all(std::size_t port, std::size_t bytes) {
  if (spent_[port]) return false;
  if (ordinary_.take(port, static_cast<double>(bytes))) return true;
  const bool allowed = bytes <= allowance_;
  allowance_ = allowed ? allowance_ - bytes : 0;
  return allowed;
}

bool WriteBudget::admit(std::size_t port, Priority priority, std::size_t bytes) {
  if (admit_all(port, bytes)) return true;
  spent_[port] = true;
  return priority != Priority::kOrdinary &&
         (priority == Priority::kCnp ? cnps_ : notable_).take(port, static_cast<double>(bytes));
}

}  // namespace rocesniff::store
