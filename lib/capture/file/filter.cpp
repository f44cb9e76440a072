#include "rocesniff/capture/file/filter.h"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <string_view>
#include <vector>

#include "rocesniff/base/error.h"
#include "rocesniff/base/text.h"
#include "rocesniff/wire/bytes.h"
#include "rocesniff/wire/envelope.h"

namespace rocesniff::capture {
namespace {

struct BpfProgram {
  std::vector<bpf_insn> instructions;
  std::string error;  // Instead of instructions.

  static BpfProgram compile(const std::string& expression, int link_type) {
    constexpr int kSnapLength = 262144;
    const std::unique_ptr<pcap_t, void (*)(pcap_t*)> handle(pcap_open_dead(link_type, kSnapLength), pcap_close);
    if (!handle) throw std::bad_alloc();
    bpf_program compiled{};
    if (pcap_compile(handle.get(), &compiled, expression.c_str(), 1, PCAP_NETMASK_UNKNOWN) != 0) {
      return {.error = pcap_geterr(handle.get())};
    }
    BpfProgram program{.instructions = {compiled.bf_insns, compiled.bf_insns + compiled.bf_len}};
    pcap_freecode(&compiled);
    return program;
  }

  // libpcap calls that an error.
  bool rejects_everything() const { return error.find("rejects all") != std::string::npos; }

  bool matches(const wire::Frame& frame) const {
    if (instructions.empty()) return !rejects_everything();
    return bpf_filter(instructions.data(), frame.data, frame.wire_length, frame.captured) != 0;
  }
};

std::size_t count_vlan_tags(const wire::Frame& frame, std::size_t most) {
  std::size_t tags = 0;
  for (std::size_t at = 12; tags < most && at + 2 <= frame.captured; at += 4, ++tags) {
    const int type = wire::load16(frame.data + at);
    if (type != 0x8100 && type != 0x88a8 && type != 0x9100) break;
  }
  return tags;
}

}  // namespace

struct Filter::Programs {
  std::string expression;
  std::vector<BpfProgram> ethernet;  // By the number of tags, since each `vlan` shifts the tests after it.
  BpfProgram raw_ip;
  BpfProgram cooked;
  BpfProgram cooked2;
  BpfProgram infiniband;

  const BpfProgram& on(wire::Link link) const {
    switch (link) {
      case wire::Link::kRawIp: return raw_ip;
      case wire::Link::kLinuxCooked: return cooked;
      case wire::Link::kLinuxCooked2: return cooked2;
      case wire::Link::kInfiniBand: return infiniband;
      case wire::Link::kEthernet: break;
    }
    return ethernet.front();
  }
};

Filter::Filter(const std::string& expression) {
  if (trim(expression).empty()) return;
  Programs programs{.expression = expression, .ethernet = {BpfProgram::compile(expression, DLT_EN10MB)}};
  programs.cooked2 = BpfProgram::compile(expression, DLT_LINUX_SLL2);
  // `inbound` and `ifindex` have a meaning in cooked captures alone.
  if (const std::string& error = programs.ethernet[0].error; !error.empty() && !programs.cooked2.error.empty()) {
    throw UsageError(fmt::format("filter '{}': {}. It takes a tcpdump expression, such as 'host 192.0.2.1'",
                                 printable(expression), printable(error)));
  }
  programs.cooked = BpfProgram::compile(expression, DLT_LINUX_SLL);
  programs.raw_ip = BpfProgram::compile(expression, DLT_RAW);
  programs.infiniband = BpfProgram::compile(expression, DLT_INFINIBAND);
  if (expression.find("vlan") == std::string::npos) {
    for (const char* tags : {"vlan", "vlan and vlan"}) {
      programs.ethernet.push_back(BpfProgram::compile(fmt::format("{} and ({})", tags, expression), DLT_EN10MB));
    }
  }
  programs_ = std::make_shared<const Programs>(std::move(programs));
}

void Filter::check(wire::Link link) const {
  if (empty()) return;
  const BpfProgram& program = programs_->on(link);
  if (program.error.empty() || program.rejects_everything()) return;
  const std::string_view why = link == wire::Link::kInfiniBand
                                   ? "native InfiniBand has no IP headers, so only `link[N]` and `len` can be tested"
                                   : std::string_view(program.error);
  throw UsageError(fmt::format("filter '{}' does not apply to this link: {}", printable(programs_->expression), why));
}

bool Filter::run(const wire::Frame& frame, wire::Link link) const {
  const wire::InnerFrame inner = wire::innermost(frame, link);
  if (inner.link != wire::Link::kEthernet) return programs_->on(inner.link).matches(inner.frame);
  return programs_->ethernet[count_vlan_tags(inner.frame, programs_->ethernet.size() - 1)].matches(inner.frame);
}

}  // namespace rocesniff::capture
