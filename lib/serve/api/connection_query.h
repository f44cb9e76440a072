#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/pipeline/status.h"
#include "rocesniff/serve/api/arguments.h"
#include "rocesniff/serve/api/filter.h"

namespace rocesniff::serve {

// What a table shows of a connection, or of a group of them.
struct Figures {
  std::uint64_t connections = 0;
  double bytes_per_second = 0;
  std::uint64_t bytes = 0;
  std::uint64_t packets = 0;
  std::uint64_t ce = 0;
  std::uint64_t cnp = 0;
  std::uint64_t resent = 0;
  std::uint64_t naks = 0;
  analysis::Latency latency;
  double trouble = 0;
  bool partial = false;

  void add(const analysis::Connection& connection, const pipeline::PortStatus& port);
};

// Picks the first rows of a sorted, filtered and perhaps grouped table in one pass, keeping no more than it will show.
class ConnectionQuery {
 public:
  static constexpr std::size_t kMostRows = 1000;

  using Place = std::pair<std::size_t, std::uint64_t>;  // The index of a port, and an id on it.
  struct Rank {
    double figure = 0;  // The highest comes first...
    std::string text;   // ...then the lowest of this...
    double rate = 0;    // ...then the heaviest...
    Place place;        // ...then by port and id.
  };
  struct Row {
    Rank rank;
    Figures figures;
    std::string group;                // Either this...
    analysis::Connection connection;  // ...or this, on the port `rank.place.first`.
  };
  struct Order;
  struct Grouping;

  // Throws UsageError.
  ConnectionQuery(const pipeline::Status& status, const Arguments& arguments);

  void offer(std::size_t port_index, const analysis::Connection& connection);
  std::vector<Row> finish();

  bool grouped() const { return grouping_ != nullptr && !member_; }
  std::uint64_t offered() const { return offered_; }
  std::uint64_t matched() const { return matched_; }
  std::size_t groups() const { return groups_.size(); }

 private:
  Place parse_key(const std::string& key) const;
  bool wanted(std::size_t port_index, const analysis::Connection& connection) const;
  bool before(const Rank& a, const Rank& b) const;
  Rank rank_of(const Figures& figures, Place place) const;
  bool has_room_for(const Rank& rank) const;
  void keep(Row row);

  const pipeline::Status& status_;
  std::vector<std::string> port_names_;
  Filter filter_;
  const Order* order_;
  bool reverse_;
  const Grouping* grouping_ = nullptr;
  std::optional<std::string> member_;
  std::optional<Place> only_;
  std::optional<Place> after_;
  std::size_t limit_;

  std::vector<Row> rows_;  // A heap, with the row that would be shown last on top.
  std::map<std::string, Figures> groups_;
  std::uint64_t offered_ = 0;
  std::uint64_t matched_ = 0;
};

}  // namespace rocesniff::serve
