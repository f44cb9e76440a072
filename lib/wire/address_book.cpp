#include "rocesniff/wire/address_book.h"

#include <fmt/core.h>

#include <algorithm>

#include "rocesniff/wire/decode.h"
#include "rocesniff/wire/mad_body.h"
#include "rocesniff/wire/service.h"

namespace rocesniff::wire {
namespace {

bool names_one_port(const Address& node) {
  constexpr std::uint16_t kPermissiveLid = 0xffff;
  if (node.is_lid() && (node.lid() == 0 || node.lid() == kPermissiveLid)) return false;
  if (node.is_ipv4() && load32(&node.bytes[12]) == 0) return false;
  return !node.is_unspecified() && !node.is_multicast();
}

template <typename List>
auto find_ip(List& list, const Address& ip) {
  return std::find_if(list.begin(), list.end(), [&](const KnownAddress& known) { return known.ip == ip; });
}

}  // namespace

std::string_view learned_from_name(LearnedFrom source) {
  constexpr std::string_view kNames[] = {"rdma_cm", "sdp", "ats"};
  return kNames[static_cast<std::size_t>(source)];
}

void AddressBook::learn_from_mad(const Frame& frame, const Packet& packet) {
  const Bytes mad = payload_bytes(frame, packet);
  const auto header = parse_mad_header(mad);
  if (!header || packet.icrc == Icrc::kBad) return;
  if (header->mgmt_class == mad_class::kCm) learn_from_cm(mad, packet, frame.time);
  if (header->mgmt_class == mad_class::kAdministration) learn_from_sa(*header, mad, packet, frame.time);
}

void AddressBook::learn_from_cm(Bytes mad, const Packet& packet, Nanos time) {
  const auto request = parse_cm(mad);
  if (!request) return;
  if (packet.encap == Encap::kInfiniBand) {
    link(request->local_lid, request->local_gid);
    link(request->remote_lid, request->remote_gid);
  }
  const auto ends = ip_endpoints(*request);
  if (!ends) return;
  const LearnedFrom source = ends->sdp ? LearnedFrom::kSdp : LearnedFrom::kRdmaCm;
  const std::string_view service = service_of(*request).name;
  for (const Address& node : {packet.src, request->local_gid}) {
    add(node, {ends->src, source, time, ends->src_port, false, service});
  }
  for (const Address& node : {packet.dst, request->remote_gid}) {
    add(node, {ends->dst, source, time, ends->dst_port, true, service});
  }
}

void AddressBook::learn_from_sa(const MadHeader& header, Bytes mad, const Packet& packet, Nanos time) {
  // A query holds only the fields that it asks by.
  const bool registering = header.method == mad_method::kSet;
  if (!registering && (!header.is_response() || header.method == (mad_method::kDelete | mad_method::kResponse))) return;

  for (std::size_t i = 0, count = attribute_count(header, mad); i < count; ++i) {
    const Bytes record = attribute_bytes(header, mad, i);
    const auto gid_at = [&record](const Field& field) { return Address::from_gid(&record[field.byte]); };
    if (header.attr_id == kAttrPathRecord && path_record::kSlid.within(record)) {
      link(static_cast<std::uint16_t>(path_record::kDlid.read(record)), gid_at(path_record::kDgid));
      link(static_cast<std::uint16_t>(path_record::kSlid.read(record)), gid_at(path_record::kSgid));
    }
    if (const auto ip = header.attr_id == kAttrServiceRecord ? ats_address(record) : std::nullopt) {
      add(gid_at(service_record::kGid), {*ip, LearnedFrom::kAts, time});
      if (registering && packet.src.is_lid()) link(packet.src.lid(), gid_at(service_record::kGid));
    }
  }
}

void AddressBook::add(const Address& node, const KnownAddress& known) {
  // On RoCE a GID is its own IP address.
  if (node == known.ip || node.is_ipv4() || !names_one_port(known.ip)) return;
  Node* entry = find_or_add(node);
  if (entry == nullptr) return;
  if (const auto old = find_ip(entry->addresses, known.ip); old != entry->addresses.end()) {
    if (known.port == 0 || (old->listening && !known.listening)) return;
    *old = {old->ip, old->source, old->time, known.port, known.listening, known.service};
  } else if (entry->addresses.size() < kMaxAddressesPerNode) {
    entry->addresses.push_back(known);
    ++version_;
  } else {
    ++left_out_;
  }
}

void AddressBook::link(std::uint16_t lid, const Address& gid) {
  Node* entry = names_one_port(gid) ? find_or_add(Address::from_lid(lid)) : nullptr;
  if (entry == nullptr || entry->gid == gid) return;
  // The subnet manager has given this LID to another port.
  if (!entry->gid.is_unspecified()) entry->addresses.clear();
  entry->gid = gid;
  ++version_;
}

AddressBook::Node* AddressBook::find_or_add(const Address& node) {
  if (!names_one_port(node)) return nullptr;
  if (nodes_.size() < kMaxNodes || nodes_.contains(node)) return &nodes_[node];
  ++left_out_;
  return nullptr;
}

const AddressBook::Node* AddressBook::find(const Address& node) const {
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? nullptr : &found->second;
}

std::vector<KnownAddress> AddressBook::addresses(const Address& node) const {
  const Node* entry = find(node);
  if (entry == nullptr) return {};
  const Node* port = find(entry->gid);
  std::vector<KnownAddress> all = port != nullptr ? port->addresses : std::vector<KnownAddress>();
  for (const KnownAddress& known : entry->addresses) {
    if (find_ip(all, known.ip) == all.end()) all.push_back(known);
  }
  return all;
}

const Address* AddressBook::first_ip(const Address& node) const {
  const Node* entry = find(node);
  if (entry == nullptr) return nullptr;
  for (const Node* candidate : {find(entry->gid), entry}) {
    if (candidate != nullptr && !candidate->addresses.empty()) return &candidate->addresses.front().ip;
  }
  return nullptr;
}

std::string AddressBook::describe(const Address& node) const {
  const Address* ip = first_ip(node);
  return ip == nullptr ? node.to_string() : fmt::format("{} ({})", node.to_string(), ip->to_string());
}

std::vector<Address> AddressBook::nodes() const {
  std::vector<Address> known;
  for (const auto& entry : nodes_) {
    if (first_ip(entry.first) != nullptr) known.push_back(entry.first);
  }
  return known;
}

}  // namespace rocesniff::wire
