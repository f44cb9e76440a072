#include "rocesniff/wire/mad_privacy.h"

#include <algorithm>

#include "rocesniff/wire/cm_fields.h"
#include "rocesniff/wire/mad_body.h"
#include "rocesniff/wire/service.h"

namespace rocesniff::wire {
namespace {

std::size_t end_of(std::span<const Field> fields) {
  std::size_t end = 0;
  for (const Field& field : fields) end = std::max(end, field.byte + field.size());
  return end;
}

// Copies chosen parts of a datagram to the same places in another.
class PartCopier {
 public:
  PartCopier(Bytes mad, MadBytes& out) : mad_(mad), out_(out) {}

  // `part` lies within the datagram.
  void keep(Bytes part, std::size_t from = 0, std::size_t to = kMadSize) {
    to = std::min(to, part.size());
    if (from >= to) return;
    const std::size_t offset = part.data() - mad_.data();
    std::copy_n(&part[from], to - from, &out_[offset + from]);
  }

 private:
  Bytes mad_;
  MadBytes& out_;
};

void keep_cm(const CmMessage& message, Bytes mad, PartCopier& copier) {
  visit_cm_fields(message, [&](const Field& field, const auto& /*member*/) {
    copier.keep(mad, kMadHeaderSize + field.byte, kMadHeaderSize + field.byte + field.size());
  });
  for (const auto& [from, to] : decoded_private_data(message)) copier.keep(message.private_data, from, to);
}

void keep_attributes(const MadHeader& header, Bytes mad, PartCopier& copier) {
  copier.keep(mad, 0, end_of(class_header_fields(header)));
  if (header.mgmt_class == mad_class::kSubnetDirected) {
    copier.keep(initial_path(mad));
    copier.keep(return_path(mad));
  }
  const AttributeLayout* layout = attribute_layout(header);
  if (layout == nullptr) return;
  const std::size_t size = std::max(end_of(layout->fields), layout->inner_offset + end_of(layout->inner_fields));
  for (std::size_t i = 0; !attribute_bytes(header, mad, i).empty(); ++i)
    copier.keep(attribute_bytes(header, mad, i), 0, size);
}

}  // namespace

bool copy_decoded_parts(Bytes mad, MadBytes& out) {
  mad = mad.first(std::min(mad.size(), kMadSize));
  out = {};
  const std::optional<MadHeader> header = parse_mad_header(mad);
  if (!header || header->base_version != 1 || mad_method_name(header->mgmt_class, header->method).empty()) return false;
  PartCopier copier(mad, out);
  copier.keep(mad, 0, kMadHeaderSize);
  if (const std::optional<CmMessage> message = parse_cm(mad)) {
    keep_cm(*message, mad, copier);
  } else {
    keep_attributes(*header, mad, copier);
  }
  return true;
}

}  // namespace rocesniff::wire
