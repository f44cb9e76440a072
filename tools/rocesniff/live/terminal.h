#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "live/layout.h"
#include "rocesniff/base/time.h"

struct screen;

namespace rocesniff::tool::live {

struct Key {
  enum class Kind { kText, kUp, kDown, kPageUp, kPageDown, kHome, kEnter, kEscape, kErase, kResize, kHangUp };

  Kind kind = Kind::kText;
  char byte = 0;
};

// The whole screen, given back on destruction. Only its source file knows of curses.
class Terminal {
 public:
  // Throws Error.
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  std::size_t width() const;
  std::size_t height() const;
  // What does not fit is cut off.
  void draw(const Lines& lines);
  std::optional<Key> wait_for_key(Nanos limit);

 private:
  ::screen* screen_;
};

}  // namespace rocesniff::tool::live
