#include "rocesniff/traffic/scenario.h"

#include <algorithm>
#include <string>

#include "rocesniff/base/error.h"
#include "rocesniff/traffic/model/nvme.h"
#include "rocesniff/traffic/model/stage.h"

namespace rocesniff::traffic::model {
namespace {

using Client = Connection::Client;
using EndSettings = QueuePair::Settings;

constexpr std::uint32_t kBulk = 16 * 1024;
constexpr Nanos kBulkPeriod = 200 * kMicrosecond;
constexpr std::uint16_t kNvmePort = 4420;
constexpr std::uint8_t kBystander = 9;

// Sixteen packets to a message, and 6 ms in all.
void bulk(Stage& stage, QueuePair& sender) { stage.post(sender, Verb::kWrite, kBulk, 30, kBulkPeriod); }

// Faster than the link allows, so that a cut in the rate shows.
void flat_out(Stage& stage, QueuePair& sender, int messages) {
  sender.settings.spacing = 10 * kMicrosecond;
  stage.post(sender, Verb::kWrite, kBulk, messages, 0);
}

// A healthy connection to another peer, which no finding should name.
void add_bystander(Stage& stage) {
  const Connection connection = stage.open(kBystander);
  stage.post(connection.local(), Verb::kSend, 256, 10, 500 * kMicrosecond);
  stage.post(connection.remote(), Verb::kSend, 256, 10, 500 * kMicrosecond);
}

// Gives the fate to the first connection's packets that match.
template <typename Condition>
void afflict(Stage& stage, const Fate& fate, Condition matches) {
  stage.network.fate = [fate, matches](const Transit& packet) {
    return packet.connection == 0 && matches(packet) ? fate : Fate{};
  };
}

// One in every `interval` data packets, when first sent, and never a message's last.
void afflict_some_data(Stage& stage, const Fate& fate, std::uint64_t interval = 96) {
  const std::uint64_t place = 16 + stage.network.pick(1, 5);
  afflict(stage, fate, [place, interval](const Transit& packet) {
    return packet.is_data() && !packet.repeated && packet.sequence % interval == place;
  });
}

// After a spell at full rate, a queue builds up in front of the receivers.
void mark_from(Stage& stage, Nanos start, double share) {
  stage.network.fate = [&network = stage.network, start, share](const Transit& packet) {
    const bool bystander = packet.from == kBystander || packet.to == kBystander;
    return Fate{.marked = packet.is_data() && !bystander && network.now() > start && network.chance(share)};
  };
}

void mixed_verbs(Stage& stage, const Connection& connection) {
  for (QueuePair* end : {&connection.local(), &connection.remote()}) {
    // First a message of several packets, which shows the MTU.
    stage.post(*end, Verb::kWrite, 4096, 1, 0, Connection::kSetUpTime);
    for (const Verb verb : {Verb::kWrite, Verb::kSend, Verb::kRead})
      stage.post(*end, verb, static_cast<std::uint32_t>(stage.network.pick(1, 9000)), 8, kBulkPeriod);
  }
}

void healthy(Stage& stage) {
  const Connection storage = stage.open();
  storage.connect(Client::kLocal, kNvmePort);
  mixed_verbs(stage, storage);
  const Connection wrapping = stage.open(3).set(&EndSettings::first_psn, 0xffffc0);
  mixed_verbs(stage, wrapping);
  for (int i = 0; i < 4; ++i)
    stage.post(stage.open(4).set(&EndSettings::first_psn, 0).local(), Verb::kWrite, kBulk, 6, kBulkPeriod);
  stage.network.after(10 * kMillisecond, [storage] { storage.disconnect(Client::kLocal); });
}

void cancelled_job(Stage& stage) {
  for (std::uint8_t peer = Stage::kFirstPeer; peer < Stage::kFirstPeer + 4; ++peer) {
    const Connection connection = stage.open(peer).set(&EndSettings::first_psn, 0);
    bulk(stage, connection.local());
    bulk(stage, connection.remote());
    // The ranks die a moment apart, in mid-message, but sooner than any of them would retry.
    const auto moment = [&stage] { return static_cast<Nanos>(stage.network.pick(2000, 3000)) * kMicrosecond; };
    stage.network.after(moment(), [connection] { connection.local().destroy(); });
    stage.network.after(moment(), [connection] { connection.remote().destroy(); });
  }
}

void loss_after_capture(Stage& stage) {
  bulk(stage, stage.open().local());
  afflict_some_data(stage, {.lost = true});
}

void loss_before_capture(Stage& stage) {
  bulk(stage, stage.open().remote());
  afflict_some_data(stage, {.lost = true});
}

void capture_gap(Stage& stage) {
  bulk(stage, stage.open().remote());
  afflict_some_data(stage, {.missed_by_tap = true});
}

void reordering(Stage& stage) {
  bulk(stage, stage.open().set(&EndSettings::takes_any_order, true).remote());
  afflict_some_data(stage, {.delay = 5 * kMicrosecond}, 32);
}

void needless_resend(Stage& stage) {
  const Connection connection = stage.open();
  connection.local().settings.timeout = wire::ib_timeout(8);
  connection.remote().settings.reply_delay = 1500 * kMicrosecond;
  stage.post(connection.local(), Verb::kWrite, 4096, 12, 5 * kMillisecond);
}

void peer_silent(Stage& stage) {
  const Connection connection = stage.open();
  bulk(stage, connection.local());
  stage.network.after(static_cast<Nanos>(stage.network.pick(2000, 4000)) * kMicrosecond,
                      [connection] { connection.remote().destroy(); });
}

void never_answered(Stage& stage) {
  const Connection connection = stage.open().set(&EndSettings::first_psn, 0);
  connection.remote().destroy();
  stage.post(connection.local(), Verb::kSend, 128, 1, 0);
}

void mtu_blackhole(Stage& stage) {
  const Connection connection = stage.open().set(&EndSettings::mtu, 4096);
  connection.connect(Client::kLocal, kNvmePort);
  stage.post(connection.local(), Verb::kSend, 64, 10, kBulkPeriod);
  stage.post(connection.local(), Verb::kWrite, kBulk, 1, 0, 3 * kMillisecond);
  // The peer is plainly alive: its own small messages go on.
  stage.post(connection.remote(), Verb::kSend, 16, 20, 20 * kMillisecond);
  afflict(stage, {.lost = true}, [](const Transit& packet) { return packet.spec.payload.size() > 1400; });
}

void receiver_not_ready(Stage& stage) {
  const Connection connection = stage.open();
  stage.post(connection.local(), Verb::kSend, 512, 20, kBulkPeriod);
  stage.network.after(2 * kMillisecond,
                      [connection] { connection.remote().settings.receives_posted_at = 200 * kMillisecond; });
}

void remote_error(Stage& stage) {
  const Connection connection = stage.open();
  connection.remote().settings.refused_sequence = 16 * stage.network.pick(5, 20);
  bulk(stage, connection.local());
}

void connect_rejected(Stage& stage) {
  const Connection connection = stage.open();
  connection.request(Client::kLocal, kNvmePort);
  stage.network.after(100 * kMicrosecond, [connection] {
    constexpr std::uint8_t kInvalidQueueId[] = {0, 0, 3, 0};
    connection.reject(Client::kLocal, wire::kRejectByApplication, kInvalidQueueId);
  });
}

void connect_unanswered(Stage& stage) {
  const Connection connection = stage.open();
  for (int attempt = 0; attempt < 4; ++attempt)
    stage.network.after(attempt * wire::ib_timeout(20),
                        [connection] { connection.request(Client::kLocal, kNvmePort); });
}

void connect_loop(Stage& stage) {
  for (int attempt = 0; attempt < 8; ++attempt) {
    const Connection connection = stage.open();
    const Nanos start = attempt * 250 * kMillisecond;
    stage.network.after(start, [connection] { connection.connect(Client::kLocal, kNvmePort); });
    stage.post(connection.local(), Verb::kSend, 1088, 1, 0, start + Connection::kSetUpTime);
    stage.network.after(start + 5 * kMillisecond, [connection] { connection.disconnect(Client::kRemote); });
  }
}

// Twenty commands, reads and writes in turn, to a disk that treats some as `trouble` says.
Connection use_disk(Stage& stage, const NvmeDisk& trouble) {
  Connection connection = stage.open();
  connection.connect(Client::kLocal, kNvmePort);
  serve_nvme(stage.network, connection.remote(), trouble);
  for (std::uint16_t id = 0; id < 20; ++id) {
    stage.network.after(Connection::kSetUpTime + id * kBulkPeriod,
                        [connection, id] { connection.local().send(id % 2 == 0 ? nvme_read(id) : nvme_write(id)); });
  }
  return connection;
}

void storage_slow(Stage& stage) {
  use_disk(stage,
           [](std::uint16_t id) { return id > 10 && id % 2 == 1 ? DiskAnswer{1500 * kMillisecond} : DiskAnswer{}; });
}

void storage_error(Stage& stage) {
  constexpr std::uint16_t kUnrecoveredReadError = 0x281;
  use_disk(stage, [](std::uint16_t id) {
    return id > 12 && id % 2 == 0 ? DiskAnswer{.status = kUnrecoveredReadError} : DiskAnswer{};
  });
}

void storage_stalled(Stage& stage) {
  const Connection connection =
      use_disk(stage, [](std::uint16_t id) { return id == 14 ? DiskAnswer{std::nullopt} : DiskAnswer{}; });
  stage.network.after(8 * kSecond, [connection] { connection.disconnect(Client::kLocal); });
}

void congestion(Stage& stage) {
  flat_out(stage, stage.open().remote(), 200);
  mark_from(stage, 20 * kMillisecond, 0.2);
}

void congested_sender(Stage& stage) {
  flat_out(stage, stage.open().local(), 200);
  mark_from(stage, 20 * kMillisecond, 0.2);
}

void incast(Stage& stage) {
  for (std::uint8_t peer = Stage::kFirstPeer; peer < Stage::kFirstPeer + 6; ++peer)
    flat_out(stage, stage.open(peer).remote(), 60);
  mark_from(stage, 5 * kMillisecond, 0.2);
}

void ce_without_cnp(Stage& stage) {
  bulk(stage, stage.open().set(&EndSettings::sends_cnps, false).remote());
  mark_from(stage, kMillisecond, 0.3);
}

void drops_without_marks(Stage& stage) {
  stage.post(stage.open().set(&EndSettings::sends_cnps_on_loss, true).remote(), Verb::kWrite, kBulk, 80,
             2 * kBulkPeriod);
  afflict_some_data(stage, {.lost = true}, 64);
}

void sender_sets_ce(Stage& stage) {
  const Connection connection = stage.open();
  connection.local().settings.traffic_class |= 3;
  bulk(stage, connection.local());
}

void qos_mismatch(Stage& stage) {
  const Connection connection = stage.open();
  connection.remote().settings.traffic_class = 2;
  bulk(stage, connection.local());
  bulk(stage, connection.remote());
}

void wrong_traffic_class(Stage& stage) { bulk(stage, stage.open().set(&EndSettings::traffic_class, 0).local()); }

void single_path(Stage& stage) {
  for (int i = 0; i < 8; ++i)
    stage.post(stage.open().set(&EndSettings::udp_port, 0xc000).local(), Verb::kWrite, kBulk, 8, kBulkPeriod);
}

void icrc_errors(Stage& stage) {
  bulk(stage, stage.open().remote());
  afflict_some_data(stage, {.corrupted = true});
}

void headers_rewritten(Stage& stage) {
  bulk(stage, stage.open().remote());
  stage.network.fate = [](const Transit& /*packet*/) { return Fate{.rewritten_by_tap = true}; };
}

struct Script {
  ScenarioInfo info;
  void (*set_up)(Stage&);
};

// clang-format off
constexpr Script kScripts[] = {
    {{"healthy", "", "WRITEs, SENDs and READs both ways; a CM handshake, a PSN wrap, QPs that all start at PSN 0"}, healthy},
    {{"cancelled_job", "", "every rank of a job is killed in mid-message"}, cancelled_job},
    {{"packet_loss", "packet_loss", "sent packets are lost after the capture"}, loss_after_capture},
    {{"packet_loss_before_capture", "packet_loss", "packets are lost on their way here"}, loss_before_capture},
    {{"capture_gap", "capture_gap", "the capture misses packets that were delivered"}, capture_gap},
    {{"reordering", "reordering", "packets overtake each other, and the receiver does not mind"}, reordering},
    {{"needless_resend", "needless_resend", "ACKs take 1.5 ms and the retry timer 1 ms"}, needless_resend},
    {{"peer_silent", "peer_silent", "the peer dies, and seven retries go unanswered"}, peer_silent},
    {{"never_answered", "never_answered", "the first request is retried and nothing ever comes back"}, never_answered},
    {{"mtu_blackhole", "mtu_blackhole", "the path drops every large packet"}, mtu_blackhole},
    {{"receiver_not_ready", "receiver_not_ready", "the peer posts no receives for 200 ms"}, receiver_not_ready},
    {{"remote_error", "remote_error", "a WRITE draws a remote access error"}, remote_error},
    {{"connect_rejected", "connect_rejected", "an NVMe-oF target refuses a queue"}, connect_rejected},
    {{"connect_unanswered", "connect_unanswered", "a CM request is repeated with no reply"}, connect_unanswered},
    {{"connect_loop", "connect_loop", "a target drops its client eight times, just after each connect"}, connect_loop},
    {{"storage_slow", "storage_slow", "an NVMe-oF target takes 1.5 s over five writes"}, storage_slow},
    {{"storage_error", "storage_error", "an NVMe-oF target fails three reads"}, storage_error},
    {{"storage_stalled", "storage_stalled", "an NVMe-oF target never completes a read, and the client disconnects"}, storage_stalled},
    {{"congestion", "congestion", "received data is marked, and our CNPs slow its sender"}, congestion},
    {{"congested_sender", "congestion", "CNPs arrive and slow our own flow"}, congested_sender},
    {{"incast", "incast", "six peers send to this host at once and are all marked"}, incast},
    {{"ce_without_cnp", "ce_without_cnp", "received data is marked and this host sends no CNP"}, ce_without_cnp},
    {{"drops_without_marks", "drops_without_marks", "packets are lost and CNPs sent, but nothing is marked"}, drops_without_marks},
    {{"sender_sets_ce", "sender_sets_ce", "our traffic class ends in binary 11; needs the local address"}, sender_sets_ce},
    {{"qos_mismatch", "qos_mismatch", "bulk data leaves with DSCP 26 and returns with DSCP 0"}, qos_mismatch},
    {{"wrong_traffic_class", "wrong_traffic_class", "bulk data has traffic class 0; needs --expect-dscp 26"}, wrong_traffic_class},
    {{"single_path", "single_path", "eight QPs to one peer share a UDP source port"}, single_path},
    {{"icrc_errors", "icrc_errors", "received packets are corrupted, dropped and resent"}, icrc_errors},
    {{"headers_rewritten", "headers_rewritten", "a mirror changes every copy, so every ICRC fails"}, headers_rewritten},
};
// clang-format on

const Script& find_script(std::string_view name) {
  std::string names;
  for (const Script& script : kScripts) {
    if (script.info.name == name) return script;
    names += (names.empty() ? "" : ", ") + std::string(script.info.name);
  }
  throw UsageError("there is no scenario '" + std::string(name) + "'; choose from " + names);
}

}  // namespace
}  // namespace rocesniff::traffic::model

namespace rocesniff::traffic {

std::vector<ScenarioInfo> scenario_list() {
  std::vector<ScenarioInfo> all;
  for (const model::Script& script : model::kScripts) all.push_back(script.info);
  return all;
}

ScenarioInfo scenario_info(std::string_view name) { return model::find_script(name).info; }

Scenario make_scenario(std::string_view name, std::uint64_t seed, const Site& site) {
  model::Stage stage(site, seed);
  model::find_script(name).set_up(stage);
  model::add_bystander(stage);
  return stage.run();
}

Scenario make_random_scenario(const Mishaps& mishaps, std::uint64_t seed, const Site& site) {
  model::Stage stage(site, seed);
  for (std::uint64_t count = stage.network.pick(1, 3); count > 0; --count) {
    model::mixed_verbs(stage, stage.open()
                                  .set(&model::EndSettings::takes_any_order, mishaps.reordering > 0)
                                  .set(&model::EndSettings::selective_repeat, mishaps.selective_repeat));
  }
  stage.network.fate = [&network = stage.network, mishaps](const model::Transit& packet) {
    return model::Fate{.lost = network.chance(mishaps.loss),
                       .delay = packet.info().is_request() && network.chance(mishaps.reordering) ? 5 * kMicrosecond : 0,
                       .missed_by_tap = network.chance(mishaps.capture_drops)};
  };
  return stage.run();
}

}  // namespace rocesniff::traffic
