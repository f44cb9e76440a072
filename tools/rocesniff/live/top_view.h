#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "live/layout.h"
#include "live/table_choice.h"
#include "live/terminal.h"

namespace rocesniff::tool::live {

// What `top` shows, and what its keys do.
class TopView {
 public:
  enum class After { kDraw, kFetch, kQuit };

  explicit TopView(TableChoice choice) : choice_(std::move(choice)) {}

  // Asks the daemon, for a screen of this height. Throws Error.
  void fetch(std::size_t height);
  void set_failure(const std::string& why) { failure_ = why; }
  bool frozen() const { return frozen_; }

  After press(const Key& key, std::size_t height);
  Lines screen(std::size_t width, std::size_t height);

 private:
  enum class Page { kTable, kDetail, kFindings };

  nlohmann::json ask(const nlohmann::json& request) const;
  void fetch_table(std::size_t height);
  void fetch_detail();
  const nlohmann::json& rows() const;

  After type(const Key& key);
  After command(char letter);
  After open_row();
  After go_back();
  After move_by(std::ptrdiff_t steps);
  After start_over();

  Lines header(std::size_t width) const;
  Lines table_page(std::size_t width, std::size_t height);
  Lines text_page(std::size_t width, std::size_t height);
  Line footer() const;

  TableChoice choice_;
  std::optional<std::string> member_;  // The group that was opened.
  Page page_ = Page::kTable;
  bool typing_ = false;
  bool frozen_ = false;
  std::size_t cursor_ = 0;
  std::size_t first_row_ = 0;
  std::size_t first_line_ = 0;  // Of the other pages.
  std::string failure_;

  nlohmann::json status_;
  nlohmann::json table_;
  nlohmann::json worst_;                               // The most pressing problem.
  nlohmann::json findings_ = nlohmann::json::array();  // Of this page.
  nlohmann::json connection_;                          // Null until the daemon has described it.
  std::string key_;
  std::string ends_;
  bool tracked_ = true;
};

}  // namespace rocesniff::tool::live
