#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rocesniff/pipeline/status.h"
#include "rocesniff/serve/api/arguments.h"
#include "rocesniff/serve/api/ends.h"
#include "rocesniff/serve/api/figures.h"
#include "rocesniff/serve/api/filter.h"

namespace rocesniff::serve {

// The UDP source port that picks a connection's path: this host's if it has sent anything, or else the peer's.
std::optional<std::uint16_t> path_of(const analysis::Connection& connection);

// Picks the first rows of a sorted, filtered and perhaps grouped table in one pass, keeping no more than it may show.
class ConnectionQuery {
 public:
  static constexpr std::size_t kMostRows = 1000;

  using Place = std::pair<std::size_t, std::uint64_t>;  // The index of a port, and an id on it.
  struct Row {
    Figures figures;
    std::string sort_text;  // For the orders that go by a name or an address.
    Place place;
    std::string group;                // Either this...
    analysis::Connection connection;  // ...or this, on the port `place.first`.
  };
  struct Order;
  struct Grouping;

  // Throws UsageError.
  ConnectionQuery(const pipeline::Status& status, const Arguments& arguments);

  void offer(std::size_t port_index, const analysis::Connection& connection);
  std::vector<Row> finish();

  bool grouped() const { return grouping_ != nullptr && !member_; }
  std::uint64_t offered() const { return offered_; }
  // Connections, or after finish() groups.
  std::uint64_t matched() const { return matched_; }

 private:
  // Ports are kept apart until the end, when it is known by how much each one's rates must be scaled.
  struct PortRows {
    std::string name;
    RateShares shares;
    std::vector<Row> rows;  // A heap, with the row that would be shown last on top.
    std::map<std::string, std::pair<std::string, Figures>> groups;  // With the text that each sorts by.
  };

  Place parse_key(const std::string& key) const;
  bool wanted(std::size_t port_index, const analysis::Connection& connection) const;
  bool before(const Row& a, const Row& b) const;
  void keep_if_among_first(std::vector<Row>& heap, const analysis::Connection& connection);
  std::vector<Row> first_groups();
  std::vector<Row> first_connections();

  const pipeline::Status& status_;
  Filter filter_;
  const Order* order_;
  bool reverse_;
  const Grouping* grouping_ = nullptr;
  std::optional<std::string> member_;
  std::optional<Place> only_;
  std::optional<Place> after_;
  std::optional<Ends> ends_;
  std::size_t limit_;

  std::vector<PortRows> ports_;
  Row candidate_;  // Gets its connection only if it is kept.
  std::uint64_t offered_ = 0;
  std::uint64_t matched_ = 0;
};

}  // namespace rocesniff::serve
