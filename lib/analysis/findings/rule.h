#pragma once

#include <memory>
#include <vector>

#include "rocesniff/analysis/findings/aggregator.h"
#include "rocesniff/analysis/findings/capture_quality.h"

namespace rocesniff::analysis {

struct RuleInputs {
  const Settings& settings;
  const Timeline& timeline;
  const FlowTable& flows;
  const CaptureQuality& capture;
  FindingAggregator& findings;
};

// The third stage: turns events into evidence. A file rules/NAME.cpp defines one rule, and ends with
// ROCESNIFF_RULE(NAME, ItsClass); the build finds it.
class Rule : public Listener {
 public:
  explicit Rule(const RuleInputs& inputs) : inputs_(inputs) {}

 protected:
  const Settings& settings() const { return inputs_.settings; }
  const Thresholds& thresholds() const { return inputs_.settings.thresholds; }
  Nanos now() const { return inputs_.timeline.now; }
  std::uint64_t frame() const { return inputs_.timeline.frame; }
  bool thinned() const { return inputs_.timeline.thinned; }
  const FlowTable& flows() const { return inputs_.flows; }
  const CaptureQuality& capture() const { return inputs_.capture; }
  FindingAggregator& findings() const { return inputs_.findings; }

  void report(const FlowView& flow, const Evidence& evidence) const { findings().report(flow, evidence); }
  // Whether answers to packets going this way would be seen about as surely as the packets themselves.
  bool answers_are_covered(wire::Direction direction) const {
    return capture().covers_answers(direction, thresholds().least_coverage);
  }

 private:
  RuleInputs inputs_;
};

std::vector<std::unique_ptr<Rule>> make_rules(const RuleInputs& inputs);

#define ROCESNIFF_RULE(name, Class) \
  std::unique_ptr<Rule> make_##name##_rule(const RuleInputs& inputs) { return std::make_unique<Class>(inputs); }

}  // namespace rocesniff::analysis
