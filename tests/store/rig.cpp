#include "rig.h"

#include <pcap/pcap.h>

#include <chrono>
#include <numeric>
#include <set>
#include <thread>

#include "rocesniff/traffic/site.h"

namespace rocesniff::store::test {

analysis::ConnectionRef connection(std::uint32_t number) {
  return {number + 1,
          number,
          {wire::Address::parse("192.0.2.1").value(), number + 0x1000},
          {wire::Address::parse("192.0.2.2").value(), number + 0x100}};
}

wire::PacketSpec request_spec(std::uint32_t number, std::size_t payload) {
  static const analysis::ConnectionRef hosts = connection(0);
  wire::PacketSpec spec{.route = {.src = hosts.a.address, .dst = hosts.b.address}};
  spec.headers.bth = {.opcode = kWriteMiddle, .dest_qp = number + 0x100};
  spec.payload = traffic::filler_payload(payload);
  return spec;
}

wire::PacketSpec ack_spec(std::uint32_t number) {
  wire::PacketSpec spec{.route = request_spec(number).route.reversed()};
  spec.headers.bth = {.opcode = kAck, .dest_qp = number + 0x1000};
  return spec;
}

analysis::Finding finding(std::uint64_t id, std::vector<analysis::ConnectionRef> connections, analysis::Kind kind,
                          analysis::Severity severity) {
  return {.id = id, .kind = kind, .severity = severity, .connections = std::move(connections), .first_time = kStart};
}

void Feed::send(const wire::PacketSpec& spec, analysis::Tag tag, std::uint32_t first_psn, std::uint32_t count) {
  constexpr std::uint32_t kBatch = 256;
  const std::vector<std::uint8_t> model = wire::build(spec);
  const auto size = static_cast<std::uint32_t>(model.size());
  const std::uint32_t room = std::min(count, kBatch);
  const wire::Packet packet = wire::decode({model.data(), 0, size, size}, {.link = spec.route.link()});
  std::vector<std::uint8_t> bytes(room * size);
  std::vector<wire::Frame> frames(room);
  const std::vector<wire::Packet> packets(room, packet);
  const std::vector<analysis::Tag> tags(room, tag);
  for (std::uint32_t i = 0; i < room; ++i) std::memcpy(&bytes[i * size], model.data(), size);
  for (std::uint32_t done = 0; done < count; done += kBatch) {
    const std::uint32_t batch = std::min(count - done, kBatch);
    for (std::uint32_t i = 0; i < batch; ++i) {
      std::uint8_t* frame = bytes.data() + i * size;
      const std::uint32_t psn = first_psn + done + i;
      for (int byte = 0; byte < 3; ++byte) frame[packet.bth_offset + 11 - byte] = psn >> 8 * byte;
      frames[i] = {frame, now += kMicrosecond, size, size};
    }
    journal.append(spec.route.link(), std::span(frames).first(batch), std::span(packets).first(batch), tags, 0);
  }
}

void Feed::frame(const std::vector<std::uint8_t>& bytes) {
  const auto size = static_cast<std::uint32_t>(bytes.size());
  const wire::Frame frame{bytes.data(), now += kMicrosecond, size, size};
  const wire::Packet packet = wire::decode(frame);
  const analysis::Tag tag;
  journal.append(wire::Link::kEthernet, {&frame, 1}, {&packet, 1}, {&tag, 1}, 0);
}

void Feed::wait_until_drained() const {
  ASSERT_TRUE(eventually([this] { return journal.counts().queued == 0; }));
}

std::vector<Stored> read_pcap(const std::string& path) {
  char error[PCAP_ERRBUF_SIZE];
  pcap_t* file = pcap_open_offline_with_tstamp_precision(path.c_str(), PCAP_TSTAMP_PRECISION_NANO, error);
  if (file == nullptr) throw std::runtime_error(error);
  const std::uint32_t erf = pcap_datalink(file) == DLT_ERF ? 16 : 0;
  const wire::DecodeOptions options{.link = erf != 0 ? wire::Link::kInfiniBand : wire::Link::kEthernet};
  std::vector<Stored> records;
  pcap_pkthdr* header = nullptr;
  const std::uint8_t* data = nullptr;
  int status = 0;
  while ((status = pcap_next_ex(file, &header, &data)) == 1) {
    const wire::Frame frame{data + erf, header->ts.tv_sec * kSecond + header->ts.tv_usec, header->caplen - erf,
                            header->len - erf};
    records.push_back(
        {frame.time, {frame.data, frame.data + frame.captured}, frame.wire_length, wire::decode(frame, options)});
  }
  EXPECT_EQ(status, PCAP_ERROR_BREAK) << path << ": " << pcap_geterr(file);
  pcap_close(file);
  return records;
}

std::vector<std::uint32_t> psns_to(std::uint32_t dest_qp, const std::vector<Stored>& records) {
  std::vector<std::uint32_t> psns;
  for (const Stored& record : records) {
    if (record.packet.dest_qp == dest_qp) psns.push_back(record.packet.psn);
  }
  return psns;
}

std::vector<std::uint32_t> run_of(std::uint32_t first, std::uint32_t count) {
  std::vector<std::uint32_t> run(count);
  std::iota(run.begin(), run.end(), first);
  return run;
}

bool eventually(const std::function<bool()>& condition) {
  for (const Nanos deadline = steady_now() + kMinute; steady_now() < deadline;) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

StoreTest::StoreTest() : scratch(testing::TempDir() + "store-XXXXXX") {
  if (mkdtemp(scratch.data()) == nullptr) throw std::runtime_error("no scratch folder");
  options.dir = scratch + "/captures";
  options.journal_size = kMiB;
}

std::vector<Stored> StoreTest::written(const std::string& device) const {
  std::set<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(options.dir)) {
    if (entry.path().filename().string().starts_with(device + "-p")) paths.insert(entry.path());
  }
  std::vector<Stored> all;
  for (const std::string& path : paths) {
    for (Stored& record : read_pcap(path)) all.push_back(std::move(record));
  }
  return all;
}

std::uint64_t StoreTest::bytes_in_dir() const {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(options.dir)) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  return bytes;
}

}  // namespace rocesniff::store::test
