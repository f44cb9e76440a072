#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "rocesniff/store/incident.h"
#include "rocesniff/store/store.h"
#include "rocesniff/wire/build.h"

namespace rocesniff::store::test {

inline constexpr Nanos kStart = 1'767'323'045 * kSecond;  // 2026-01-02T03:04:05Z
inline constexpr std::uint8_t kWriteMiddle = 0x07;
inline constexpr std::uint8_t kAck = 0x11;

// Connection N runs from QP N + 0x1000 of 192.0.2.1 to QP N + 0x100 of 192.0.2.2, in slot N.
analysis::ConnectionRef connection(std::uint32_t number);
wire::PacketSpec request_spec(std::uint32_t connection, std::size_t payload = 64);
wire::PacketSpec ack_spec(std::uint32_t connection);
analysis::Finding finding(std::uint64_t id, std::vector<analysis::ConnectionRef> connections,
                          analysis::Kind kind = analysis::Kind::kPeerSilent,
                          analysis::Severity severity = analysis::Severity::kError);

// Stands where a tracker thread would, with the tags that a test chooses. Packets are a microsecond apart.
class Feed {
 public:
  explicit Feed(PortJournal& its_journal) : journal(its_journal) {}

  // `count` packets like this one, with PSNs from `first_psn` on.
  void send(const wire::PacketSpec& spec, analysis::Tag tag, std::uint32_t first_psn = 0, std::uint32_t count = 1);
  void requests(std::uint32_t connection, std::uint32_t first_psn, std::uint32_t count, std::uint8_t flags = 0) {
    send(request_spec(connection), {connection, flags}, first_psn, count);
  }
  void frame(const std::vector<std::uint8_t>& bytes);
  void wait_until_drained() const;

  PortJournal& journal;
  Nanos now = kStart;
};

// A record as another program's reader finds it.
struct Stored {
  Nanos time;
  std::vector<std::uint8_t> bytes;
  std::uint32_t wire_length;
  wire::Packet packet;
};

std::vector<Stored> read_pcap(const std::string& path);
std::vector<std::uint32_t> psns_to(std::uint32_t dest_qp, const std::vector<Stored>& records);
std::vector<std::uint32_t> run_of(std::uint32_t first, std::uint32_t count);
bool eventually(const std::function<bool()>& condition);

class StoreTest : public testing::Test {
 protected:
  StoreTest();
  ~StoreTest() override { std::filesystem::remove_all(scratch); }

  // All that the rotating files hold, in the order of their names.
  std::vector<Stored> written(const std::string& device = "mlx5_0") const;
  std::uint64_t bytes_in_dir() const;

  std::string scratch;
  StoreOptions options;
};

}  // namespace rocesniff::store::test
