#include "rocesniff/analysis/findings/rule.h"

namespace rocesniff::analysis {

#define ROCESNIFF_LISTED_RULE(name) std::unique_ptr<Rule> make_##name##_rule(const RuleInputs& inputs);
#include "rules.inc"
#undef ROCESNIFF_LISTED_RULE

std::vector<std::unique_ptr<Rule>> make_rules(const RuleInputs& inputs) {
  std::vector<std::unique_ptr<Rule>> rules;
#define ROCESNIFF_LISTED_RULE(name) rules.push_back(make_##name##_rule(inputs));
#include "rules.inc"
#undef ROCESNIFF_LISTED_RULE
  return rules;
}

}  // namespace rocesniff::analysis
