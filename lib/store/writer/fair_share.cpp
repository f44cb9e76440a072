#include "rocesniff/store/writer/fair_share.h"

#include <algorithm>
#include <utility>

namespace rocesniff::store {
namespace {

double one_ports_part(double most, std::size_t ports) {
  constexpr double kOnePacket = 5000;
  return std::max(most / static_cast<double>(ports), kOnePacket);
}

}  // namespace

FairShare::FairShare(double per_second, double most, std::size_t ports)
    : per_second_(per_second),
      ports_(ports, {TokenBucket(0, one_ports_part(most, ports))}),
      spare_(0, std::max(most - one_ports_part(most, ports), 0.0)) {}

void FairShare::refill(Nanos now) {
  double earned = to_seconds(now - std::exchange(last_, now)) * per_second_;
  // What a bucket has no room for goes round again, among fewer.
  while (earned > 0) {
    const auto wanting = std::count_if(ports_.begin(), ports_.end(), [](const Port& p) { return !p.own.full(); });
    if (wanting == 0) break;
    const double share = std::exchange(earned, 0) / static_cast<double>(wanting);
    for (Port& port : ports_) earned += port.own.full() ? 0 : port.own.add(share);
  }
  spare_.add(earned);
  if (earned > 0) split_spare();
}

// Otherwise whichever busy port asks first would get it all, every time.
void FairShare::split_spare() {
  const auto busy = std::count_if(ports_.begin(), ports_.end(), [](const Port& port) { return port.refused; });
  if (busy == 0) return;
  const double share = spare_.level() / static_cast<double>(busy);
  spare_.take(spare_.level());
  for (Port& port : ports_) port.extra += std::exchange(port.refused, false) ? share : 0;
}

bool FairShare::take(std::size_t index, double amount) {
  Port& port = ports_[index];
  if (amount > port.extra + port.own.level() + spare_.level()) {
    port.refused = true;
    return false;
  }
  const double from_extra = std::min(amount, port.extra);
  const double from_own = std::min(amount - from_extra, port.own.level());
  port.extra -= from_extra;
  port.own.take(from_own);
  spare_.add(from_extra + from_own - amount);
  return true;
}

}  // namespace rocesniff::store
