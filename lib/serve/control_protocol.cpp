#include "rocesniff/serve/control_protocol.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "rocesniff/report/json.h"

namespace rocesniff::serve {

void handle_control_line(Api& api, std::string_view line, const LineReply& reply) {
  using nlohmann::json;
  const json request = json::parse(line, nullptr, false);
  const bool flat = request.is_object() &&
                    std::all_of(request.begin(), request.end(), [](const json& value) { return value.is_primitive(); });
  if (!flat || !request.contains("command") || !request["command"].is_string()) {
    return reply(control_line_of(
        {Answer::Outcome::kWrongUsage, R"(a request is one flat JSON object, such as {"command": "status"}.)"}));
  }
  Arguments arguments;
  for (const auto& item : request.items()) {
    if (item.key() == "command" || item.value().is_null()) continue;
    arguments.set(item.key(), item.value().is_string() ? item.value().get<std::string>() : item.value().dump());
  }
  api.ask(request["command"].get<std::string>(), arguments,
          [reply](const Answer& answer) { reply(control_line_of(answer)); });
}

std::string control_line_of(const Answer& answer) {
  if (answer.outcome == Answer::Outcome::kDone) return R"({"result":)" + answer.text + '}';
  return report::dump({{"error", answer.text}, {"usage", answer.outcome == Answer::Outcome::kWrongUsage}});
}

}  // namespace rocesniff::serve
