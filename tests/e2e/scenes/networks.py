"""Mirrors, tenants, routers, spraying and DC."""

from .stage import MS, SEQUENCE_NAK, US, A, B, Requester, pair, scene

A6, B6 = "2001:db8:1::a", "2001:db8:2::b"


def lose_one(c, count=6):
    packets = c.post_many(count)
    c.send(*packets)
    c.ack(packets[2], SEQUENCE_NAK)
    c.send(*packets[2:])
    c.ack()


def mirrored(s, play, lag, **second):
    """Plays it twice over, as two points of one network see it."""
    start, state = s.now, s.random.getstate()
    play()
    s.now, s.sent = start + lag, type(s.sent)()
    s.random.setstate(state)
    play(**second)
    s.records.sort(key=lambda record: record[0])


@scene(*[(ip, hop, losses) for ip in (4, 6) for hop in ("switch", "router", "vlans") for losses in (0, 2)])
def mirror_at_line_rate(s, variant):
    ip, hop, losses = variant
    s.step = 90

    def play(**options):
        options = ({"vlan": 10} if hop == "vlans" else {}) | options
        c = Requester(s, 0, *((A, B) if ip == 4 else (A6, B6)), **options)
        for index in range(6):
            c.exchange(2, 64 * 1024)
            if index < losses:
                lose_one(c, 40)

    mirrored(s, play, 2 * US, **{"switch": {}, "router": {"ttl": 63}, "vlans": {"ttl": 63, "vlan": 20}}[hop])
    return dict(top="packet_loss" if losses else None, duplicates=len(s.records) // 2, resent=38 * losses, seq_naks=losses,
                pairs=[pair()], connections=1, whole=True)


@scene("switch", "router")
def copies_add_no_marks_or_cnps(s, hop):
    s.step = 3 * US

    def play(**options):
        c = Requester(s, 0, A6, B6, **options)
        for index in range(40):
            c.exchange(1, ce=index % 10 == 5)
            if index % 10 == 5:
                c.cnp()

    mirrored(s, play, 700, ttl=63 if hop == "router" else 64)
    return dict(ce=4, cnp=4, whole=True)


@scene(*[(tag, psns, fault) for tag in ("vlan", "vni") for psns in ("same", "apart") for fault in ("none", "loss", "death")])
def three_tenants(s, variant):
    tag, psns, fault = variant
    tenants = [Requester(s, psn=0 if psns == "same" else 3_000_000 * n, **{tag: 300 + n}) for n in range(3)]
    for _ in range(5):
        for c in tenants:
            c.exchange(1, 3000)
    expected = dict(connections=3, pairs=[pair()] * 3, duplicates=0, absent="capture_gap", whole=True)
    if fault == "loss":
        lose_one(tenants[1])
        return expected | dict(top="packet_loss", connection_count=1, resent=4, seq_naks=1)
    if fault == "death":
        stuck = tenants[1].post()
        tenants[1].send(*stuck)
        for _ in range(7):
            tenants[1].retry(*stuck, times=1)
            tenants[0].exchange()
            tenants[2].exchange()
        return expected | dict(top="peer_silent", connection_count=1, resent=7, timeouts=7)
    return expected | dict(payload_bytes=45000)


@scene("out", "back", "router")
def tags_that_differ_within_one_connection(s, way):
    options = {"out": dict(out={"vlan": 7}), "back": dict(back={"vlan": 7}), "router": dict(out={"vlan": 7}, back={"vlan": 8, "ttl": 62})}
    c = Requester(s, **options[way])
    c.exchange(10, 3000)
    lose_one(c)
    return dict(top="packet_loss", connections=1, pairs=[pair()], resent=4, seq_naks=1)


@scene((1, 4000), (12, 300))
def spraying(s, shape):
    count, depth = shape
    s.step = 100
    ends = [Requester(s, n, psn=0, mtu=256) for n in range(count)]
    for _ in range(2):
        packets = [(c, packet) for c in ends for packet in c.post(256 * depth)]
        s.random.shuffle(packets)
        for c, packet in packets:
            c.send(packet, port=49152 + s.random.randrange(64))
        for c in ends:
            c.ack(port=49152 + s.random.randrange(64))
    return dict(kinds=["reordering"], payload_bytes=2 * 256 * depth * count, duplicates=0, pairs=[pair()] if count == 1 else [])


@scene(1, 12)
def selective_repeat_far_back(s, count):
    s.step = 100
    ends = [Requester(s, n, psn=0, mtu=256) for n in range(count)]
    depth = 3600 // count
    for c in ends:
        c.exchange(2)
    for c, packets in [(c, c.post(256 * depth)) for c in ends]:
        lost = packets[5::97]
        c.send(*(packet for packet in packets if packet not in lost))
        for packet in lost:
            c.ack(packet, SEQUENCE_NAK)
            c.send(packet)
        c.ack()
    naks = count * len(lost)
    return dict(top="packet_loss", where="before_capture", count=naks, seq_naks=naks, absent="capture_gap",
                payload_bytes=count * (2048 + 256 * depth), pairs=[pair(n) for n in range(count)])


@scene(*[(missing, cause) for missing in (300_000, 9_000_000) for cause in ("none", "loss")])
def a_huge_hole_in_the_capture(s, variant):
    missing, cause = variant
    s.step = 1 * US
    ends = [Requester(s, n, psn=1000 * n) for n in range(3)]
    for _ in range(2):
        for _ in range(30):
            for c in ends:
                c.exchange(1, 4096)
        s.wait(missing * US)
        for c in ends:
            c.psn += missing // 3
    for c in ends:
        c.exchange(3)
    if cause == "loss":
        lose_one(ends[0])
    loss = dict(kinds=["packet_loss", "capture_gap"], top="packet_loss", resent=4, seq_naks=1)
    return dict(connections=3, pairs=[pair(n) for n in range(3)]) | (loss if cause == "loss" else dict(kinds=["capture_gap"]))


@scene("none", "loss", "death")
def dc_initiators_of_one_target(s, fault):
    ends = [Requester(s, n, psn=700 + 5 * n, qps=(0x100 + n, 0x777), out={"dc_from": 0x100 + n}, back={"dc_from": 0x777}) for n in range(4)]
    for _ in range(5):
        for c in ends:
            c.exchange(1, 3000)
    expected = dict(connections=4, paired_by="header", absent="capture_gap", whole=True)
    if fault == "loss":
        lose_one(ends[2])
        return expected | dict(top="packet_loss", connection_count=1, resent=4, seq_naks=1)
    if fault == "death":
        stuck = [(c, c.post()) for c in ends]
        for _ in range(8):
            for c, packets in stuck:
                c.send(*packets)
            s.time_out()
        return expected | dict(top="peer_silent", connection_count=4, resent=28, timeouts=28)
    return expected | dict(payload_bytes=60000)


@scene("xon", "xoff", "brief")
def pause_frames(s, which):
    c = Requester(s)
    c.exchange(5)
    for index in range(3000):
        s.now += 400 * US
        s.pause(5, 0xFFFF if which == "xoff" or (which == "brief" and index % 500 == 0) else 0)
    s.now += MS
    c.exchange(5)
    return dict(top="pfc_stall", says=["priority 5"]) if which == "xoff" else dict(kinds=[])


@scene(("switch", "thrice"), *[(hop, part) for hop in ("switch", "router")
                               for part in ("late_start", "requests", "late_requests", "reads", "late_reads")])
def part_of_a_mirror_without_ip_ids(s, variant):
    hop, part = variant
    s.step = 90

    def play(**options):
        c = Requester(s, 0, A6, B6, **options)
        for _ in range(8):
            c.read(50 * 1024) if "reads" in part else c.exchange(1, 50 * 1024)

    mirrored(s, play, 3 * US, ttl=63 if hop == "router" else 64)
    if part == "thrice":
        s.records = sorted(s.records + [(time + 30, frame) for time, frame in {frame: (time, frame) for time, frame in s.records}.values()])
    if "late" in part:
        del s.records[:141]
    if "requests" in part:
        s.records = [(time, frame) for time, frame in s.records if frame[37] == 0x0A]
    return dict(connections=1, whole=True)


@scene("loss", "death", "adaptive")
def a_mirror_that_doubles_a_fault(s, fault):
    def play():
        c = Requester(s, 0, A6, B6)
        c.exchange(10, 3000)
        stuck = c.post(3000)
        c.send(*stuck)
        for retry in range({"loss": 1, "death": 7, "adaptive": 4}[fault]):
            s.now += 4 * MS << retry if fault == "adaptive" else s.timeout
            c.send(*stuck)
        if fault == "loss":
            c.ack()
            c.exchange(3)

    mirrored(s, play, 2500)
    top, rounds = {"loss": ("packet_loss", 1), "death": ("peer_silent", 7), "adaptive": (None, 4)}[fault]
    return dict(top=top, resent=3 * rounds, timeouts=None, duplicates=len(s.records) // 2, whole=True)


@scene("go_back_n", "selective")
def loss_among_sprayed_packets(s, repair):
    s.step = 100
    c = Requester(s, psn=0, mtu=256)
    for index in range(4):
        packets = c.post(256 * 500)
        lost = packets[200] if index == 2 else None
        for packet in sorted(packets, key=lambda packet: packet[0] + s.random.randrange(150)):
            if packet is not lost:
                c.send(packet, port=49152 + s.random.randrange(64))
        if lost:
            c.ack(lost, SEQUENCE_NAK)
            again = [lost] if repair == "selective" else packets[200:]
            for packet in sorted(again, key=lambda packet: packet[0] + s.random.randrange(150)):
                c.send(packet, port=49152 + s.random.randrange(64))
        c.ack()
    return dict(top="packet_loss", count=1, seq_naks=1, resent=len(again) - 1, payload_bytes=512_000, pairs=[pair()])
