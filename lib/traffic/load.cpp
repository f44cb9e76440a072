#include "rocesniff/traffic/load.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <utility>

#include "rocesniff/base/error.h"
#include "rocesniff/traffic/frame_template.h"
#include "rocesniff/wire/psn.h"
#include "rocesniff/wire/source_port.h"

namespace rocesniff::traffic {
namespace {

constexpr std::uint32_t kPacketsPerAck = 8;
constexpr std::uint32_t kLoadPeers = 16;
constexpr std::uint8_t kFirstLoadPeer = 100;
constexpr std::uint32_t kLoadPaths = 2 * kLoadPeers;  // To and from each.
constexpr std::uint32_t kFirstLocalQp = 0x100000;
constexpr std::uint32_t kFirstRemoteQp = 0x800000;
constexpr std::uint32_t kQpNumbers = 0x600000;
// Adding this again and again spreads evenly over all values, with no short period for connections to fall in step
// with.
constexpr std::uint32_t kGoldenStep = 0x9e3779b9;

std::uint64_t fixed_point(double share) { return static_cast<std::uint64_t>(share * 0x1p32); }
std::uint64_t scaled(std::uint64_t count, std::uint64_t share) {
  return (count >> 32) * share + ((count & 0xffffffff) * share >> 32);
}

// All that answer a mark, and about half of the others.
double share_of_cnps_sent(const LoadOptions& options) {
  const double receiving = std::floor(options.qps / 2.0) / options.qps;
  const double answering = options.cnp_share > 0 ? std::min(1.0, options.ce_share * receiving / options.cnp_share) : 0;
  return answering + (1 - answering) * receiving;
}

// A variant for each path and each of the classes. `forward` is the way that the data goes.
FrameTemplate path_template(const LoadOptions& options, const Site& site, wire::PacketSpec spec, bool forward,
                            std::initializer_list<std::uint8_t> classes) {
  std::vector<wire::PacketSpec> variants;
  for (const std::uint8_t traffic_class : classes) {
    for (std::uint32_t path = 0; path < kLoadPaths; ++path) {
      const auto peer = static_cast<std::uint8_t>(kFirstLoadPeer + path / 2);
      wire::Route outward = site.route(Site::kLocalHost, peer, traffic_class);
      if (options.ipv6) outward.src = site.ipv6(Site::kLocalHost), outward.dst = site.ipv6(peer);
      if (options.vlan != 0) outward.vlan_tci = options.vlan;
      spec.route = (path % 2 == 0) == forward ? outward : outward.reversed();
      spec.route.udp_source_port = 0;
      variants.push_back(spec);
    }
  }
  return FrameTemplate(variants);
}

wire::PacketSpec load_packet(wire::op::Code opcode, std::uint32_t payload) {
  wire::PacketSpec spec{.payload = filler_payload(payload)};
  spec.headers.bth.opcode = opcode;
  spec.headers.reth = {0x7f0000000000, 0x1234, payload};
  return spec;
}

// One for every round of a block; for READs, one each for the first response, the middle ones and the last.
std::vector<FrameTemplate> data_templates(const LoadOptions& options, const Site& site) {
  using namespace wire::op;
  std::vector<FrameTemplate> templates;
  for (const Code opcode : options.reads ? std::vector{kReadResponseFirst, kReadResponseMiddle, kReadResponseLast}
                                         : std::vector{kWriteOnly}) {
    templates.push_back(
        path_template(options, site, load_packet(opcode, options.payload), true, {kLosslessClass, kLosslessClass | 3}));
  }
  return templates;
}

wire::PacketSpec packet_after_block(const LoadOptions& options) {
  wire::PacketSpec spec = load_packet(options.reads ? wire::op::kReadRequest : wire::op::kAck, 0);
  spec.headers.reth = {0x7f0000000000, 0x1234, kPacketsPerAck * options.payload};
  return spec;
}

// Traffic comes in blocks. In each, `width_` connections send eight packets in turn, and each one's last is followed by
// its ACK, or by the next READ request. Every frame follows from its number alone.
class Load : public Stream {
 public:
  Load(const LoadOptions& options, const Site& site)
      : data_(data_templates(options, site)),
        ack_(path_template(options, site, packet_after_block(options), false, {kLosslessClass})),
        cnp_(path_template(options, site, wire::cnp_for({}, 0), false, {kCnpClass})),
        reads_(options.reads),
        qps_(options.qps),
        width_(std::min(options.qps, options.interleave)),
        turns_per_life_((options.churn + kPacketsPerAck - 1) / kPacketsPerAck),
        mark_share_(fixed_point(options.ce_share)),
        cnp_share_(fixed_point(options.cnp_share * kPacketsPerAck /
                               (options.cnp_share * kPacketsPerAck + kPacketsPerAck + 1))),
        sent_cnp_share_(fixed_point(share_of_cnps_sent(options))),
        links_(width_) {}

  Nanos next_time() const override { return 0; }

  std::size_t fill(std::span<Slot> slots, Nanos /*until*/) override {
    // A copy, since the compiler must assume that writing a frame changes every member.
    Place place = place_;
    for (Slot& slot : slots) {
      slot.time = 0;
      if (cnp_share_ != 0 && (place.cnp_phase += static_cast<std::uint32_t>(cnp_share_)) < cnp_share_) {
        stamp_cnp(place, slot);
      } else {
        stamp_next(place, slot);
      }
    }
    place_ = place;
    frames_ += slots.size();
    return slots.size();
  }

  std::uint64_t skip(std::uint64_t most, Nanos /*until*/) override {
    const auto average_cnps_sent = [this] { return scaled(scaled(frames_, cnp_share_), sent_cnp_share_); };
    cnps_sent_ -= average_cnps_sent();
    frames_ += most;
    cnps_sent_ += average_cnps_sent();
    const std::uint64_t position = frames_ - scaled(frames_, cnp_share_);
    const std::uint64_t visit = position / block_frames() * width_;
    const auto within = static_cast<std::uint32_t>(position % block_frames());
    const std::uint32_t unacknowledged = (kPacketsPerAck - 1) * width_;
    place_.turn = visit / qps_;
    place_.first = static_cast<std::uint32_t>(visit % qps_);
    place_.round = std::min(within / width_, kPacketsPerAck - 1);
    place_.column = within < unacknowledged ? within % width_ : (within - unacknowledged) / 2;
    place_.ack_is_next = within >= unacknowledged && (within - unacknowledged) % 2 == 1;
    place_.cnp_phase = static_cast<std::uint32_t>(frames_ * cnp_share_);
    ++place_.block;
    return most;
  }

  // The total is exact. Its parts are averages, which are off by less than a block.
  Tally tally() const override {
    const std::uint64_t cnps = scaled(frames_, cnp_share_);
    const std::uint64_t acks = (frames_ - cnps) / (kPacketsPerAck + 1);
    const std::uint64_t data = frames_ - cnps - acks;
    const std::uint32_t senders = qps_ - qps_ / 2;
    const std::uint64_t sending = fixed_point(static_cast<double>(senders) / qps_);
    const auto way = [this](std::uint64_t own_data, std::uint64_t own_acks, std::uint64_t own_cnps) {
      return Tally::Way{own_data + own_acks + own_cnps,
                        own_data * mean_data_length() + own_acks * ack_.length() + own_cnps * cnp_.length(), own_cnps,
                        0};
    };
    const std::uint64_t data_sent = scaled(data, sending);
    const std::uint64_t acks_received = scaled(acks, sending);
    const std::uint64_t cnps_received = cnps - std::min(cnps, cnps_sent_);
    Tally tally{way(data - data_sent, acks_received, cnps_received),
                way(data_sent, acks - acks_received, cnps - cnps_received)};
    tally.received.marked = scaled(data - data_sent, mark_share_);
    return tally;
  }

 private:
  struct Link {
    std::uint32_t path;
    std::uint32_t sender_qp;
    std::uint32_t receiver_qp;
    std::uint16_t udp_port;
    std::uint32_t sent_before;  // Packets, before this block.
    std::uint32_t first_psn;
  };

  struct KnownLink {
    Link link;
    std::uint64_t block = 0;
  };

  struct Place {
    std::uint64_t block = 1;  // It only tells one from another.
    std::uint64_t turn = 0;   // How many blocks the block's first connection has been in.
    std::uint32_t first = 0;  // That connection.
    std::uint32_t round = 0;
    std::uint32_t column = 0;
    bool ack_is_next = false;
    std::uint32_t cnp_phase = 0;
    std::uint32_t mark_phase = 0;
    std::uint32_t victim_phase = 0;
  };

  std::uint64_t block_frames() const { return std::uint64_t{kPacketsPerAck + 1} * width_; }

  // Two READ responses in eight have an AETH, of four bytes.
  std::uint64_t mean_data_length() const { return reads_ ? data_[1].length() + 1 : data_[0].length(); }

  [[gnu::always_inline]] const Link& link_in(const Place& place, std::uint32_t column) {
    KnownLink& known = links_[column];
    if (known.block != place.block) [[unlikely]]
      known = {make_link(place, column), place.block};
    return known.link;
  }

  [[gnu::always_inline]] Link make_link(const Place& place, std::uint32_t column) const {
    const bool wraps = place.first + column >= qps_;
    const std::uint32_t index = place.first + column - (wraps ? qps_ : 0);
    std::uint64_t turn = place.turn + (wraps ? 1 : 0);
    std::uint32_t number = index;
    if (turns_per_life_ != 0) {
      number = static_cast<std::uint32_t>((turn / turns_per_life_ * qps_ + index) % kQpNumbers);
      turn %= turns_per_life_;
    }
    const std::uint32_t local = kFirstLocalQp + number;
    const std::uint32_t remote = kFirstRemoteQp + number;
    const bool sends = index % 2 == 0;
    return {index % kLoadPaths,
            sends ? local : remote,
            sends ? remote : local,
            wire::udp_port_for(local, remote),
            static_cast<std::uint32_t>(turn * kPacketsPerAck),
            number * kGoldenStep >> 8};
  }

  [[gnu::always_inline]] void stamp_next(Place& place, Slot& slot) {
    const Link& link = link_in(place, place.column);
    const std::uint32_t psn = (link.first_psn + link.sent_before + place.round) & wire::kPsnMask;
    if (place.ack_is_next) {
      const std::uint32_t msn = reads_ ? 0 : (link.sent_before + kPacketsPerAck) & wire::kPsnMask;
      ack_.stamp(link.path, {link.udp_port, link.sender_qp, (psn + (reads_ ? 1 : 0)) & wire::kPsnMask, msn}, slot);
      place.ack_is_next = false;
    } else {
      place.ack_is_next = place.round == kPacketsPerAck - 1;
      const bool marked = mark_share_ != 0 && link.path % 2 == 1 && (place.mark_phase += kGoldenStep) < mark_share_;
      if (marked) unanswered_mark_ = link;
      FrameTemplate::Fields fields{link.udp_port, link.receiver_qp, psn, 0};
      std::size_t kind = 0;
      if (reads_) {
        kind = place.round == 0 ? 0 : place.ack_is_next ? 2 : 1;
        if (kind != 1) fields.msn = (link.sent_before / kPacketsPerAck + 1) & wire::kPsnMask;
      } else if (place.ack_is_next) {
        fields.psn_word |= 1U << 31;
      }
      data_[kind].stamp(link.path + (marked ? kLoadPaths : 0), fields, slot);
      if (place.ack_is_next) return;
    }
    if (++place.column < width_) return;
    place.column = 0;
    if (++place.round < kPacketsPerAck) return;
    place.round = 0;
    ++place.block;
    if ((place.first += width_) < qps_) return;
    place.first -= qps_;
    ++place.turn;
  }

  // It answers the last mark, if that has had no answer. Otherwise it goes to any connection that is sending.
  [[gnu::always_inline]] void stamp_cnp(Place& place, Slot& slot) {
    const auto column = static_cast<std::uint32_t>(scaled(width_, place.victim_phase += kGoldenStep));
    const Link link = std::exchange(unanswered_mark_, std::nullopt).value_or(link_in(place, column));
    cnps_sent_ += link.path % 2;
    cnp_.stamp(link.path, {link.udp_port, link.sender_qp, 0, 0}, slot);
  }

  std::vector<FrameTemplate> data_;
  FrameTemplate ack_;
  FrameTemplate cnp_;
  bool reads_;
  std::uint32_t qps_;
  std::uint32_t width_;
  std::uint64_t turns_per_life_;  // 0 without churn.
  std::uint64_t mark_share_;      // Shares are of 2^32.
  std::uint64_t cnp_share_;       // Of all frames.
  std::uint64_t sent_cnp_share_;  // Of the CNPs.
  std::vector<KnownLink> links_;  // By column.
  std::uint64_t frames_ = 0;
  std::uint64_t cnps_sent_ = 0;
  Place place_;
  std::optional<Link> unanswered_mark_;
};

}  // namespace

StreamPtr make_load(const LoadOptions& options, const Site& site) {
  if (site.encap != wire::Encap::kRoceV2)
    throw UsageError("the load is RoCEv2, which this kind of port does not carry");
  if (options.reads && (options.churn != 0 || options.payload < 256 || !std::has_single_bit(options.payload)))
    throw UsageError("--reads needs a --payload that is a path MTU, such as 1024, and no --churn");
  return std::make_unique<Load>(options, site);
}

}  // namespace rocesniff::traffic
