"""However little is captured, a lasting fault never reads as healthy, and its cause is never ruled out."""

import json
import random

from harness import report, wait_for
from made_captures import ACK, SECOND, conversation, roce, timed, write_pcap

LOCAL, PEER = "192.0.2.1", "192.0.2.11"
MESSAGES = 600
LINE = f"status={{}} localGid ::ffff:{LOCAL} remoteGids::ffff:{PEER}"


def send(i, **options):
    return roce(LOCAL, PEER, 0x201, 100_000 + i, source_port=50001, **options)


def answer(i, syndrome=0x1F):
    return roce(PEER, LOCAL, 0x101, 100_000 + i, ACK, bytes([syndrome]) + i.to_bytes(3, "big"), 50001)


def troubled(fault, chance):
    """Connection 1, well at first and then in trouble to the end."""
    onset, period = chance.randrange(20, MESSAGES // 2), chance.randrange(5, 20)
    for i in range(MESSAGES):
        hit = i >= onset and i % period == 0
        if fault == "silence" and i >= onset:
            # Seven retries, evenly over the rest of the capture.
            yield from (send(onset) if (i - onset) % ((MESSAGES - onset) // 8 + 1) == 0 else None, None)
            continue
        if hit and fault == "loss":
            yield from (send(i), send(i + 1), answer(i, 0x60))
        elif hit and fault == "rnr":
            yield from (send(i), answer(i, 0x2E))
        elif hit and fault == "corruption":
            yield from (send(i)[:-1] + bytes([send(i)[-1] ^ 1]), send(i + 1), answer(i, 0x60))
        yield from (send(i), answer(i))


def sampled(records, coverage, chance):
    """In whole windows, as the daemon captures under overload, or packet by packet, as a full mirror port does."""
    if chance.random() < 0.3:
        return [record for record in records if chance.random() < coverage]
    period = chance.randrange(200, len(records) // 4)
    phase = chance.randrange(period)
    return [record for i, record in enumerate(records) if (i + phase) % period < coverage * period]


def made_case(folder, seed):
    chance = random.Random(seed)
    fault, status = chance.choice([("loss", 12), ("silence", 12), ("rnr", 13), ("corruption", 12)])
    coverage = chance.choice([0.01, 1, 100 ** chance.random() / 100, chance.uniform(0.01, 1), chance.uniform(0.85, 1)])
    others = [conversation(3 * n, MESSAGES) for n in range(1, chance.randrange(2, 5))]
    records = [record for record in timed(troubled(fault, chance), *others, step=SECOND // 2000) if record[1]]
    path = write_pcap(folder / f"{seed}-{fault}-{coverage:.2f}.pcap", sampled(records, coverage, chance))
    return path, LINE.format(status), coverage


def test_a_report_is_never_healthy(tmp_path):
    for seed in range(40):
        path, _, coverage = made_case(tmp_path, seed)
        assert report(path)["verdict"] in (["warning", "error"] if coverage == 1 else ["warning", "error", "inconclusive"]), path.name


def test_a_daemon_is_never_healthy_and_explain_rules_nothing_out(daemon, tmp_path):
    """The cards count no errors and only the packets that they deliver, so the daemon gets no help from them."""
    cases = [made_case(tmp_path, 100 + n) for n in range(8)]
    ports = [word for n, (path, _, _) in enumerate(cases) for word in ("--dev", f"mlx5_{n},replay={path},realtime,local={LOCAL}")]
    sniffer = daemon("--dev", "all", "--no-files", sim=["--devices", "8", *ports])
    delivered = wait_for(lambda: (card := sniffer.card())["ended"] and card["delivered"], "the traffic to end")
    sniffer.scrape_when("rocesniff_packets_total", delivered)
    for port, (path, line, _) in zip(sniffer.api("status")["ports"], cases, strict=True):
        assert port["verdict"] != "healthy", path.name
        explained = json.loads(sniffer.command("explain", "--json", f"{line} hca {port['device']}").stdout)
        assert explained["ruled_out"] == [], path.name
