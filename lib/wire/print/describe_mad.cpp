#include "rocesniff/wire/cm_fields.h"
#include "rocesniff/wire/mad_body.h"
#include "rocesniff/wire/print/describe.h"
#include "rocesniff/wire/service.h"

namespace rocesniff::wire {
namespace {

void describe_cm(const CmMessage& message, Bytes mad, FieldWriter& out) {
  visit_cm_fields(message, [&](const Field& field, const auto& /*member*/) {
    out.fields({&field, 1}, mad.subspan(kMadHeaderSize));
  });
  const Service service = service_of(message);
  if (service.port) out.number("service_port", *service.port);
  if (!service.name.empty()) out.word("service", service.name);
  if (const std::string_view why = nvme_reject_name(message); !why.empty()) out.word("nvme_status", why);
  if (const auto ends = ip_endpoints(message)) {
    out.group(ends->sdp ? "sdp" : "rdma_cm", [&] {
      out.word("src", ends->src);
      out.number("src_port", ends->src_port);
      out.word("dst", ends->dst);
      out.number("dst_port", ends->dst_port);
    });
  }
}

void describe_attribute(const MadHeader& header, const AttributeLayout& layout, Bytes bytes, FieldWriter& out) {
  out.fields(layout.fields, bytes);
  if (bytes.size() > layout.inner_offset) out.fields(layout.inner_fields, bytes.subspan(layout.inner_offset));
  if (header.mgmt_class == mad_class::kAdministration && header.attr_id == kAttrServiceRecord) {
    if (const auto ip = ats_address(bytes)) out.word("ats_address", *ip);
  }
}

void describe_class_header(const MadHeader& header, Bytes mad, FieldWriter& out) {
  const std::span<const Field> fields = class_header_fields(header);
  if (fields.empty()) return;
  out.group(header.is_subnet() ? "smp" : "sa", [&] {
    out.fields(fields, mad);
    if (header.mgmt_class != mad_class::kSubnetDirected || mad.size() < kMadSize) return;
    out.numbers("initial_path", initial_path(mad));
    out.numbers("return_path", return_path(mad));
  });
}

void describe_body(const MadHeader& header, Bytes mad, FieldWriter& out) {
  if (const auto message = parse_cm(mad)) return out.group("cm", [&] { describe_cm(*message, mad, out); });
  describe_class_header(header, mad, out);
  const AttributeLayout* layout = attribute_layout(header);
  const std::size_t count = layout == nullptr ? 0 : attribute_count(header, mad);
  if (count == 0) return;
  const auto describe = [&](std::size_t i) {
    describe_attribute(header, *layout, attribute_bytes(header, mad, i), out);
  };
  // An answer from the SA may be a table, so its records always come as a list.
  if (header.mgmt_class == mad_class::kAdministration) {
    out.groups(layout->key, count, describe);
  } else {
    out.group(layout->key, [&] { describe(0); });
  }
}

}  // namespace

void describe_mad(Bytes mad, FieldWriter& out) {
  const auto header = parse_mad_header(mad);
  if (!header) return;
  out.group("mad", [&] {
    out.word("name", mad_name(*header));
    out.coded("class", header->mgmt_class, mad_class_name(header->mgmt_class));
    out.coded("method", header->method, mad_method_name(header->mgmt_class, header->method));
    out.hex("attr_id", header->attr_id, 16);
    if (const auto name = mad_attribute_name(header->mgmt_class, header->attr_id); !name.empty())
      out.word("attr_name", name);
    out.hex("attr_modifier", header->attr_modifier, 32);
    out.coded("status", header->status, mad_error_name(*header));
    out.hex("transaction_id", header->transaction_id, 64);
    out.number("base_version", header->base_version);
    out.number("class_version", header->class_version);
    out.hex("class_specific", header->class_specific, 16);
    describe_body(*header, mad, out);
  });
}

}  // namespace rocesniff::wire
