// Protocols that are named, but whose commands are not followed.
#include "rocesniff/storage/protocol.h"

namespace rocesniff::storage {
namespace {

std::optional<Message> command_if(bool unmistakable) {
  if (!unmistakable) return std::nullopt;
  return Message{.type = Message::Type::kCommand, .unmistakable = true};
}

// RFC 7145, 9.2: a control-type header that advertises a buffer, then an iSCSI SCSI Command that reads or writes it.
std::optional<Message> decode_iser(const Send& send, std::uint8_t& /*state*/) {
  constexpr std::size_t kHeader = 28, kBasicHeaderSegment = 48;
  if (send.bytes.size() < kHeader + kBasicHeaderSegment) return std::nullopt;
  const std::uint8_t* iser = send.bytes.data();
  const std::uint8_t* iscsi = iser + kHeader;
  const bool reads = wire::load32(iser) == 0x14000000 && (iscsi[1] & 0x78) == 0x40 && wire::load32(iser + 16) != 0;
  const bool writes = wire::load32(iser) == 0x18000000 && (iscsi[1] & 0x78) == 0x20 && wire::load32(iser + 4) != 0;
  return command_if((reads || writes) && (iscsi[0] & 0xbf) == 0x01 && wire::load16(iscsi + 2) == 0);
}

// MS-SMBD 2.2.3: a data transfer message whose data, at offset 24, starts with a plain or an encrypted SMB2 header.
std::optional<Message> decode_smb_direct(const Send& send, std::uint8_t& /*state*/) {
  if (send.bytes.size() < 28 || wire::load_native<std::uint32_t>(&send.bytes[12]) != 24) return std::nullopt;
  const std::uint32_t magic = wire::load32(&send.bytes[24]);
  return command_if(magic == 0xfe534d42 || magic == 0xfd534d42);
}

// o2iblnd's kib_msg: its magic number and its version, 0x11 or 0x12.
std::optional<Message> decode_lustre(const Send& send, std::uint8_t& /*state*/) {
  if (send.bytes.size() < 6) return std::nullopt;
  const auto version = wire::load_native<std::uint16_t>(&send.bytes[4]);
  return command_if(wire::load_native<std::uint32_t>(send.bytes.data()) == 0x0be91b91 &&
                    (version == 0x11 || version == 0x12));
}

}  // namespace

const Protocol kIser{"iser", {"ib_iser", "ib_isert"}, /*followed=*/false, decode_iser};
const Protocol kSmbDirect{"smb-direct", {"cifs", "ksmbd"}, /*followed=*/false, decode_smb_direct};
const Protocol kLustre{"lustre", {"ko2iblnd"}, /*followed=*/false, decode_lustre};

}  // namespace rocesniff::storage
