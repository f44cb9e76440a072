#include "live/table_choice.h"

#include <nlohmann/json.hpp>

#include "rocesniff/serve/client.h"

namespace rocesniff::tool::live {

void TableChoice::add_flags(cli::Command command) {
  command.text("-f,--filter", "WORDS", filter,
               "Only those with this address, network, QP, PID, job, process, port, health or path:UDP-PORT");
  command
      .text("-s,--sort", "KEY", sort,
            "trouble, rate, bytes, ce, cnp, resent, naks, latency, connections, local, peer, path, process or id")
      .shown_default(sort);
  command.flag("-r,--reverse", reverse, "Turn the order round");
  command.text("-g,--group", "KEY", group, "Add them up by job, process, peer, path or port");
  serve::add_control_flag(command, control);
}

nlohmann::json TableChoice::request(std::size_t rows) const {
  nlohmann::json asked = {{"command", "connections"}, {"filter", filter}, {"sort", sort}, {"limit", rows}};
  asked["reverse"] = reverse;
  if (!group.empty()) asked["group"] = group;
  return asked;
}

}  // namespace rocesniff::tool::live
