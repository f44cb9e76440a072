#pragma once

#include <array>
#include <deque>
#include <optional>

#include "rocesniff/base/time.h"

namespace rocesniff::pipeline {

struct PortStatus;

// One thing that a port counts, such as its bytes, whether or not the sniffer saw it.
struct Measure {
  using ByDirection = std::array<double, 3>;  // Indexed by wire::Direction.

  ByDirection total{};            // Never falls.
  ByDirection per_second{};       // Over the last three seconds.
  ByDirection mean_per_second{};  // Since the start, or since the card's counter came into use.
  bool estimated = false;         // The card does not count it, and frames are being missed.

  double rate() const { return per_second[0] + per_second[1] + per_second[2]; }
};

// How much a port carries: by the card's counters where it has them, and else by the packets seen, scaled up for those
// that were missed.
struct PortTraffic {
  bool measured = false;  // False for the first second.
  Measure bytes;
  Measure packets;
  Measure cnp;
  Measure ce;
  Measure resent;  // All under Direction::kUnknown.
};

// Makes a port's PortTraffic. Owned by the thread that makes the status.
class TrafficMeter {
 public:
  // Call it several times a second, with the steady clock.
  PortTraffic update(const PortStatus& port, Nanos now);

 private:
  struct Reading {
    Nanos time = 0;
    Measure::ByDirection seen{};
    std::optional<double> card_rx;
    std::optional<double> card_tx;
  };

  // The last few readings of one measure.
  class Window {
   public:
    // `scale` is how many packets each one that was seen stands for.
    void add(const Reading& reading, double scale);
    Measure measure(Nanos now, bool partial) const;
    bool measured() const { return points_.size() > 1; }
    bool from_card() const { return !points_.empty() && points_.back().from_card; }
    // What the card counted for each one that was seen; at least 1.
    double scale() const;

   private:
    struct Point {
      Reading reading;
      Measure::ByDirection total{};
      bool from_card = false;  // The rise since the point before.
    };

    void compare_with_card(const Reading& reading);
    const Point& start_of_rate() const;
    Measure::ByDirection total_at(Nanos time) const;

    std::deque<Point> points_;
    Point start_of_mean_;
    bool card_counts_ = true;
  };

  void add_readings(const PortStatus& port, Nanos time);

  std::optional<Nanos> last_reading_;
  Window frames_;  // Delivered, against delivered and dropped.
  Window bytes_;
  Window packets_;
  Window cnp_;
  Window ce_;
  Window resent_;
};

}  // namespace rocesniff::pipeline
