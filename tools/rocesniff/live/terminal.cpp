#include "live/terminal.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <unistd.h>

#include <climits>
#include <clocale>
#include <cwchar>

#include "rocesniff/base/error.h"

namespace rocesniff::tool::live {
namespace {

constexpr short kWarningPair = 1;
constexpr short kErrorPair = 2;
constexpr int kEscapeDelayMs = 25;

int attributes_of(Tone tone) {
  switch (tone) {
    case Tone::kHeading: return A_BOLD | A_UNDERLINE;
    case Tone::kSelected: return A_REVERSE;
    case Tone::kQuiet: return A_DIM;
    case Tone::kWarning: return COLOR_PAIR(kWarningPair);
    case Tone::kError: return COLOR_PAIR(kErrorPair) | A_BOLD;
    default: return A_NORMAL;
  }
}

// Exactly `width` cells. A locale without UTF-8 gets one ASCII character for each other one.
std::wstring cells_of(std::string_view text, std::size_t width) {
  std::wstring cells;
  std::size_t used = 0;
  while (!text.empty()) {
    std::size_t size = 1;
    while (size < text.size() && (static_cast<unsigned char>(text[size]) & 0xc0) == 0x80) ++size;
    wchar_t character = 0;
    std::mbstate_t state{};
    if (std::mbrtowc(&character, text.data(), size, &state) != size || wcwidth(character) < 0) {
      character = text.starts_with("µ") ? L'u' : L'?';
    }
    const auto own = static_cast<std::size_t>(wcwidth(character));
    if (used + own > width) break;
    cells += character;
    used += own;
    text.remove_prefix(size);
  }
  return cells.append(width - used, L' ');
}

::screen* open_screen() {
  std::setlocale(LC_CTYPE, "");
  ::screen* opened = newterm(nullptr, stdout, stdin);
  if (opened == nullptr) throw Error("this terminal is not known. Try TERM=xterm, or use `rocesniff flows`.");
  return opened;
}

}  // namespace

Terminal::Terminal() : screen_(open_screen()) {
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  set_escdelay(kEscapeDelayMs);
  if (has_colors() && secure_getenv("NO_COLOR") == nullptr) {
    start_color();
    use_default_colors();
    init_pair(kWarningPair, COLOR_YELLOW, -1);
    init_pair(kErrorPair, COLOR_RED, -1);
  }
}

Terminal::~Terminal() {
  endwin();
  delscreen(screen_);
}

std::size_t Terminal::width() const { return static_cast<std::size_t>(getmaxx(stdscr)); }
std::size_t Terminal::height() const { return static_cast<std::size_t>(getmaxy(stdscr)); }

void Terminal::draw(const Lines& lines) {
  werase(stdscr);
  for (std::size_t row = 0; row < std::min(lines.size(), height()); ++row) {
    wattrset(stdscr, attributes_of(lines[row].tone));
    mvwaddwstr(stdscr, static_cast<int>(row), 0, cells_of(lines[row].text, width()).c_str());
  }
  wrefresh(stdscr);
}

std::optional<Key> Terminal::wait_for_key(Nanos limit) {
  using Kind = Key::Kind;
  wtimeout(stdscr, static_cast<int>(std::max<Nanos>(limit + kMillisecond - 1, 0) / kMillisecond));
  switch (const int code = wgetch(stdscr)) {
    case ERR: return isatty(STDIN_FILENO) != 0 ? std::nullopt : std::optional(Key{Kind::kHangUp});
    case KEY_UP: return Key{Kind::kUp};
    case KEY_DOWN: return Key{Kind::kDown};
    case KEY_PPAGE: return Key{Kind::kPageUp};
    case KEY_NPAGE: return Key{Kind::kPageDown};
    case KEY_HOME: return Key{Kind::kHome};
    case KEY_RESIZE: return Key{Kind::kResize};
    case KEY_ENTER:
    case '\n': return Key{Kind::kEnter};
    case '\x1b': return Key{Kind::kEscape};
    case KEY_BACKSPACE:
    case '\b':
    case '\x7f': return Key{Kind::kErase};
    default:
      return code >= ' ' && code <= UCHAR_MAX ? std::optional(Key{Kind::kText, static_cast<char>(code)}) : std::nullopt;
  }
}

}  // namespace rocesniff::tool::live
