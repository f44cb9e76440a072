// The parts of a request that we parse ourselves: a URL's query, a filter, a Host header and --listen.

#include <cstdint>
#include <string_view>

#include "rocesniff/base/error.h"
#include "rocesniff/serve/api/arguments.h"
#include "rocesniff/serve/api/filter.h"
#include "rocesniff/serve/net/tcp_socket.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace serve = rocesniff::serve;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  // One parser's refusal must not keep the input from the next.
  const auto attempt = [](auto parse) {
    try {
      parse();
    } catch (const rocesniff::UsageError& error) {
      if (*error.what() == '\0') __builtin_trap();
    }
  };
  serve::is_literal_host(text);
  attempt([text] { serve::parse_listen_address(text); });

  const serve::Arguments arguments = serve::Arguments::from_query(text);
  attempt([&arguments] { arguments.allow_only({"filter", "limit", "reverse"}); });
  attempt([&arguments] { arguments.flag("reverse"); });
  attempt([&arguments] {
    if (arguments.number("limit", 0, 1000) > 1000) __builtin_trap();
  });
  attempt([&arguments] {
    const rocesniff::host::Owner owner{.pid = 1, .command = "python3"};
    const rocesniff::analysis::Endpoint end{.qp = 1};
    serve::Filter(arguments.text("filter")).matches({&end, 1}, &owner, {"mlx5_0:1"});
  });
  return 0;
}
