#include "live/top_view.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "live/wording.h"
#include "rocesniff/base/text.h"
#include "rocesniff/serve/client.h"

namespace rocesniff::tool::live {
namespace {

using nlohmann::json;

constexpr Nanos kTopPatience = 5 * kSecond;
constexpr std::size_t kMostTopRows = 1000;
constexpr std::size_t kMostTopFindings = 100;
constexpr std::array kSortCycle{"trouble", "rate", "ce", "cnp", "resent", "latency", "process", "peer"};
constexpr std::array kGroupCycle{"", "job", "peer", "path", "port"};

template <typename Names>
std::string next_after(const Names& names, const std::string& current) {
  const auto found = std::find(names.begin(), names.end(), current);
  return found == names.end() || found + 1 == names.end() ? names.front() : *(found + 1);
}

// Two lines at most, to leave room for the table.
void add_notice(Lines& lines, const Line& notice, std::size_t width) {
  constexpr std::string_view kMore = " ...";
  const std::size_t most = lines.size() + 2;
  add_wrapped(lines, notice, std::max(width, kMore.size()) - kMore.size());
  if (lines.size() <= most) return;
  lines.resize(most);
  lines.back().text += kMore;
}

const json& identity_of(const json& row) { return row.at(row.contains("key") ? "key" : "name"); }

}  // namespace

json TopView::ask(const json& request) const { return serve::ask_daemon(choice_.control, request, kTopPatience); }

void TopView::fetch(std::size_t height) {
  status_ = ask({{"command", "status"}});
  if (status_.at("responsive") == false) {  // It could not list its connections.
    failure_ = "the daemon is stuck. See its log, and restart it.";
    return;
  }
  worst_ = ask({{"command", "findings"}, {"severity", "warning"}, {"limit", 1}});
  switch (page_) {
    case Page::kTable: fetch_table(height); break;
    case Page::kDetail: fetch_detail(); break;
    case Page::kFindings:
      findings_ =
          ask({{"command", "findings"}, {"filter", choice_.filter}, {"limit", kMostTopFindings}}).at("findings");
      break;
  }
  failure_.clear();
}

void TopView::fetch_table(std::size_t height) {
  json request = choice_.request(std::min(cursor_ + height, kMostTopRows));
  request["brief"] = true;
  if (member_) request["member"] = *member_;
  // Once moved, the cursor stays with its row while the order changes.
  const json chosen = cursor_ > 0 && cursor_ < rows().size() ? identity_of(rows()[cursor_]) : json();
  table_ = ask(request);
  for (std::size_t row = 0; row < rows().size(); ++row) {
    if (identity_of(rows()[row]) == chosen) cursor_ = row;
  }
}

void TopView::fetch_detail() {
  const json found = ask({{"command", "connections"}, {"ends", ends_}}).at("connections");
  tracked_ = !found.empty();
  if (!tracked_) return;
  // Several have the same ends if a QP number was used again.
  const auto same =
      std::find_if(found.begin(), found.end(), [this](const json& each) { return each.at("key") == key_; });
  connection_ = same == found.end() ? found.front() : *same;
  findings_ = connection_.at("findings");
}

const json& TopView::rows() const {
  static const json kNone = json::array();
  return table_.is_null() ? kNone : rows_of(table_);
}

TopView::After TopView::press(const Key& key, std::size_t height) {
  using Kind = Key::Kind;
  const auto page = static_cast<std::ptrdiff_t>(height / 2);
  if (key.kind == Kind::kHangUp) return After::kQuit;
  if (typing_) return type(key);
  switch (key.kind) {
    case Kind::kText: return command(key.byte);
    case Kind::kUp: return move_by(-1);
    case Kind::kDown: return move_by(1);
    case Kind::kPageUp: return move_by(-page);
    case Kind::kPageDown: return move_by(page);
    case Kind::kHome: return move_by(-static_cast<std::ptrdiff_t>(cursor_ + first_line_));
    case Kind::kEnter: return page_ == Page::kTable ? open_row() : go_back();
    case Kind::kEscape:
    case Kind::kErase: return go_back();
    default: return After::kDraw;
  }
}

TopView::After TopView::type(const Key& key) {
  using Kind = Key::Kind;
  if (key.kind == Kind::kText) choice_.filter += key.byte;
  if (key.kind == Kind::kErase && !choice_.filter.empty()) choice_.filter.pop_back();
  if (key.kind == Kind::kEscape) choice_.filter.clear();
  typing_ = key.kind != Kind::kEnter && key.kind != Kind::kEscape;
  return start_over();
}

TopView::After TopView::command(char letter) {
  switch (letter) {
    case 'q': return After::kQuit;
    case 'j': return move_by(1);
    case 'k': return move_by(-1);
    case ' ': frozen_ = !frozen_; return After::kDraw;
    case '/': typing_ = page_ != Page::kDetail; return After::kDraw;
    case 'e':
      page_ = page_ == Page::kFindings ? Page::kTable : Page::kFindings;
      findings_.clear();
      break;
    case 'r': choice_.reverse = !choice_.reverse; break;
    case 's': choice_.sort = next_after(kSortCycle, choice_.sort); break;
    case 'g':
      choice_.group = next_after(kGroupCycle, choice_.group);
      member_.reset();
      break;
    default: return After::kDraw;
  }
  return start_over();
}

TopView::After TopView::open_row() {
  if (cursor_ >= rows().size()) return After::kDraw;
  if (table_.contains("groups")) {
    member_ = rows()[cursor_].at("name");
    return start_over();
  }
  key_ = rows()[cursor_].at("key");
  ends_ = rows()[cursor_].at("ends");
  connection_ = nullptr;
  findings_.clear();
  tracked_ = true;
  page_ = Page::kDetail;
  first_line_ = 0;
  return After::kFetch;
}

TopView::After TopView::go_back() {
  if (page_ != Page::kTable) {
    page_ = Page::kTable;
    return After::kFetch;
  }
  if (member_) {
    member_.reset();
  } else {
    choice_.filter.clear();
  }
  return start_over();
}

TopView::After TopView::move_by(std::ptrdiff_t steps) {
  std::size_t& place = page_ == Page::kTable ? cursor_ : first_line_;
  place = static_cast<std::size_t>(std::max<std::ptrdiff_t>(static_cast<std::ptrdiff_t>(place) + steps, 0));
  const bool past_fetched_rows = page_ == Page::kTable && cursor_ >= rows().size();
  return past_fetched_rows && !frozen_ ? After::kFetch : After::kDraw;
}

TopView::After TopView::start_over() {
  cursor_ = first_row_ = first_line_ = 0;
  return After::kFetch;
}

Lines TopView::screen(std::size_t width, std::size_t height) {
  Lines lines = header(width);
  const std::size_t room = std::max(height, lines.size() + 3) - lines.size() - 1;
  for (Line& line : page_ == Page::kTable ? table_page(width, room) : text_page(width, room)) {
    lines.push_back({std::move(line.text), failure_.empty() ? line.tone : Tone::kQuiet});
  }
  lines.resize(std::max<std::size_t>(height, 1) - 1);
  lines.push_back(footer());
  return lines;
}

Lines TopView::header(std::size_t width) const {
  Lines lines;
  if (!failure_.empty()) {
    add_wrapped(lines, {"Not updating: " + printable(failure_), Tone::kError}, width);
    return lines;
  }
  const std::string host = text_of(status_.at("host"));
  lines.push_back({fmt::format("{:.16}  {}", host.substr(0, host.find('.')), rates_text(status_))});
  add_notice(lines, verdict_line(status_), width);
  if (const auto notice = partial_notice(status_)) add_notice(lines, {"Note: " + *notice, Tone::kWarning}, width);
  std::string idle;
  for (const json& port : status_.at("ports")) {
    if (port.at("state") != "capturing") idle += (idle.empty() ? "" : "; ") + state_text(port);
  }
  if (!idle.empty()) add_notice(lines, {idle, Tone::kWarning}, width);
  if (const json& worst = worst_.at("findings");
      page_ == Page::kTable && !worst.empty() && worst[0].at("recent_problem") == true) {
    const std::string text =
        fmt::format("{}{} (e): {}", text_of(worst[0].at("kind")), worst[0].at("active") == true ? "" : ", over now",
                    text_of(worst[0].at("summary")));
    add_notice(lines, {text, tone_of_finding(worst[0])}, width);
  }
  return lines;
}

Lines TopView::table_page(std::size_t width, std::size_t height) {
  if (table_.is_null()) return {};
  const bool grouped = table_.contains("groups");
  std::string title = count_of(table_.at("matched"), grouped ? choice_.group : "connection");
  if (member_) title += " of " + printable(*member_);
  if (!choice_.filter.empty()) title += fmt::format(" matching '{}'", printable(choice_.filter));
  Lines lines{{fmt::format("{}, by {}{}", title, choice_.sort, choice_.reverse ? ", reversed" : ""), Tone::kQuiet}};
  if (rows().empty()) {
    lines.push_back({table_.at("total") == 0 ? "No RDMA connection has been seen yet." : "No connection matches."});
    return lines;
  }

  const std::size_t visible = std::max<std::size_t>(height - 2, 1);
  cursor_ = std::min(cursor_, rows().size() - 1);
  first_row_ = std::clamp(first_row_, std::max(cursor_ + 1, visible) - visible, cursor_);
  Lines table = connection_table(table_, width);
  table[cursor_ + 1].tone = Tone::kSelected;
  lines.push_back(table.front());
  for (std::size_t row = first_row_; row < std::min(first_row_ + visible, rows().size()); ++row) {
    lines.push_back(table[row + 1]);
  }
  return lines;
}

Lines TopView::text_page(std::size_t width, std::size_t height) {
  Lines lines(1);
  const auto add = [&lines](const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); };
  if (page_ == Page::kDetail && !tracked_) add({{"This connection is not tracked now.", Tone::kWarning}});
  if (page_ == Page::kFindings && findings_.empty()) add({{"No findings."}});
  for (const json& finding : findings_) {
    add(finding_lines(finding, width));
    lines.emplace_back();
  }
  if (page_ == Page::kDetail && !connection_.is_null()) add(connection_detail(connection_, width));
  first_line_ = std::min(first_line_, std::max(lines.size(), height) - height);
  return {lines.begin() + static_cast<std::ptrdiff_t>(first_line_), lines.end()};
}

Line TopView::footer() const {
  if (typing_) return {fmt::format("Address, QP, PID, job or name: {}_", printable(choice_.filter)), Tone::kSelected};
  if (frozen_) return {"Frozen: space carries on", Tone::kSelected};
  if (page_ != Page::kTable) return {"Esc back  Up/Down scroll  space freeze  q quit", Tone::kSelected};
  return {"Enter open  / filter  s sort  r reverse  g group  e findings  Esc back  q quit", Tone::kSelected};
}

}  // namespace rocesniff::tool::live
