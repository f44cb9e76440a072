"""Traffic that is awkward to follow, though nothing is wrong with the network."""

import struct

from .stage import A, B, MS, SECOND, SEND, UC, UD_SEND, US, WRITE, Requester, in_step, pair, scene


@scene()
def psn_wrap(s):
    Requester(s, psn=2**24 - 6).exchange(5, 4001)
    return dict(payload_bytes=20005, pairs=[pair()], kinds=[])


@scene(256, 1024, 4096)
def long_reads(s, mtu):
    c = Requester(s, psn=2**24 - 20, mtu=mtu)
    for _ in range(3):
        c.read(16 * mtu + 1)
        c.exchange(1, 64)
    return dict(payload_bytes=3 * (16 * mtu + 65), pairs=[pair()], kinds=[])


@scene()
def pipelined_reads(s):
    c = Requester(s)
    reads = [c.post_read(size) for size in (8192, 100, 0, 5000)]
    c.send(*[request for request, _ in reads], *c.post(64))
    c.reply(*[packet for _, responses in reads for packet in responses])
    c.ack()
    return dict(payload_bytes=13356, pairs=[pair()], kinds=[])


@scene()
def coalesced_and_implied_acks(s):
    c = Requester(s)
    c.send(*c.post_many(30))
    c.ack()
    c.send(*c.post_many(3))
    c.read(2048)
    s.wait(20 * SECOND)
    c.exchange()
    return dict(payload_bytes=36 * 1024, pairs=[pair()], kinds=[])


@scene(0, 1, 2)
def both_ends_request(s, offset):
    c = Requester(s, psn=0)
    d = c.other_end(psn=offset)
    for _ in range(6):
        c.exchange(1, 100, SEND)
        d.read(3000)
        d.exchange(1, 100, SEND)
    return dict(payload_bytes=6 * 3200, pairs=[pair()], kinds=[])


@scene((1, 0, 2, 3, 4, 5), (0, 2, 1, 3, 4, 5), (0, 3, 4, 5, 1, 2), (5, 4, 3, 2, 1, 0))
def reordering(s, order):
    c = Requester(s)
    c.exchange(2)
    packets = c.post(6144)
    c.send(*[packets[i] for i in order])
    c.ack()
    c.exchange(2)
    return dict(payload_bytes=10240, kinds=["reordering"])


@scene(2, 20)
def a_packet_that_takes_a_slower_path(s, milliseconds):
    c = Requester(s)
    c.exchange(5)
    packets = c.post_many(4)
    c.send(packets[0], *packets[2:])
    s.now += milliseconds * MS
    c.send(packets[1])
    c.ack()
    return dict(payload_bytes=9216, kinds=["reordering"])


@scene()
def reordered_from_the_first_packet(s):
    c = Requester(s)
    packets = c.post_many(4)
    c.send(packets[1], packets[0], *packets[2:])
    c.ack()
    return dict(payload_bytes=4096)


@scene()
def reordered_read_responses(s):
    c = Requester(s)
    c.read(4096)
    request, responses = c.post_read(4096)
    c.send(request)
    c.reply(*[responses[i] for i in (0, 2, 1, 3)])
    c.read(4096)
    return dict(payload_bytes=12288, kinds=["reordering"])


@scene()
def unreliable_connection(s):
    c = Requester(s)
    c.send(*c.post_many(5, 3000, SEND, UC))
    s.wait(40 * SECOND)
    c.send(*c.post_many(5, 3000, WRITE, UC))
    return dict(payload_bytes=30000, transport="UC", kinds=[])


@scene()
def datagrams_ignore_psns(s):
    for psn, source in ((5, 7), (5, 8), (900, 7), (5, 7), (2, 9), (3, 9)):
        s.put(A, B, 0x300, psn, UD_SEND, struct.pack(">II", 0x1111, source) + bytes([len(s.records)]) * 101)
    return dict(payload_bytes=606, transport="UD", kinds=[])


@scene()
def requests_alone(s):
    c = Requester(s)
    for _ in range(4):
        c.send(*c.post(4096), c.post_read(8192)[0], *c.post(64))
        s.wait(10 * SECOND)
    return dict(payload_bytes=4 * 4160, paired_by="none", kinds=[])


@scene()
def responses_alone(s):
    c = Requester(s)
    for _ in range(4):
        c.ack(c.post(4096)[-1])
        c.reply(*c.post_read(3000)[1])
    return dict(payload_bytes=12000, paired_by="none", kinds=[])


@scene("all", "requests", "some")
def mirror_duplicates(s, which):
    c = Requester(s)
    c.exchange(8, 3000)
    c.read(3000)
    c.exchange(2, 3000)
    records, s.records = s.records, []
    for i, (time, frame) in enumerate(records):
        twice = {"all": True, "requests": frame[29] == 1, "some": i % 7 == 3}[which]
        s.records += [(time, frame), (time + min(s.step // 5, 2 * US), frame)][: 1 + twice]
    return dict(payload_bytes=33000, pairs=[pair()], resent=None)


@scene(0, 3)
def acks_before_requests(s, warm_up):
    c = Requester(s)
    c.exchange(warm_up, 2048)
    for _ in range(10):
        first, last = c.post(2048)
        c.send(first)
        c.ack()
        c.send(last)
    return dict(payload_bytes=(10 + warm_up) * 2048, pairs=[pair()], absent="capture_gap")


@scene((10, 1), (10, 3))
def every_ack_first(s, shape):
    count, lead = shape
    c = Requester(s)
    packets = c.post_many(count)
    for i in range(count + lead - 1):
        for packet in packets[i : i + 1]:
            c.ack(packet)
        if i + 1 >= lead:
            c.send(packets[i + 1 - lead])
    return dict(payload_bytes=1024 * count, pairs=[pair()], kinds=[])


@scene()
def responses_before_their_reads(s):
    c = Requester(s)
    for _ in range(6):
        request, responses = c.post_read(3000)
        c.reply(*responses)
        c.send(request)
    return dict(payload_bytes=18000, pairs=[pair()], kinds=[])


@scene("out", "back")
def one_way_is_rocev1(s, way):
    Requester(s, **{way: {"v1": True}}).exchange(10, 2048)
    return dict(payload_bytes=20480, pairs=[pair()], paired_by="acks", kinds=[])


@scene("out", "back")
def rocev1_beside_a_port_derived_from_qp_numbers(s, way):
    Requester(s, qps=(0x1C, 0x1D), port=49964).exchange(3)
    Requester(s, psn=77, **{way: {"v1": True}}).exchange(3)
    return dict(pairs=[(0x1C, 0x1D), pair()], kinds=[])


@scene(5000, 77, 9_000_000)
def qp_reused_through_cm(s, psn):
    for first in (5000, psn):
        c = Requester(s, psn=first)
        c.connect()
        c.exchange(5)
        c.disconnect()
        s.wait(SECOND)
    return dict(payload_bytes=10240, pairs=[pair()] * 2, paired_by="cm", kinds=[], whole=True)


@scene((0, 2), (0, 30), (0, 600), (70_000, 5), (12_000_000, 5))
def qp_reused_from_psn_0(s, before):
    first, silence = before
    Requester(s, psn=first).exchange(20)
    s.wait(silence * SECOND)
    Requester(s, psn=0).exchange(20)
    return dict(payload_bytes=40960, pairs=[pair()] * 2, kinds=[])


@scene(77, 70_000)
def qp_reused_with_another_peer_qp(s, psn):
    Requester(s).exchange(10)
    s.wait(30 * SECOND)
    Requester(s, 1, psn=psn, qps=(0x101, 0x200)).exchange(10)
    return dict(payload_bytes=20480, pairs=[pair(), (0x101, 0x200)], kinds=[])


@scene()
def many_qps_from_psn_0(s):
    in_step([Requester(s, n, psn=0) for n in range(16)])
    return dict(payload_bytes=16 * 10240, pairs=[pair(n) for n in range(16)], paired_by="udp_port", kinds=[])


@scene("one_port", "ports_differ")
def ambiguous_qps_stay_unpaired(s, ports):
    options = {"port": 49152} if ports == "one_port" else {}
    in_step([Requester(s, n, psn=0, back=options or {"port": 60000 + n}, **options) for n in range(4)])
    return dict(payload_bytes=4 * 10240, pairs=[], paired_by="none")


@scene((8, 100), (8, 1000), (16, 10_000), (16, 500_000))
def single_path(s, shape):
    count, apart = shape
    in_step([Requester(s, n, psn=apart * n, port=49152) for n in range(count)])
    return dict(pairs=[pair(n) for n in range(count)], kinds=["single_path"])


@scene()
def an_answer_from_before_the_capture_pairs_nothing(s):
    ahead, behind = (Requester(s, n, psn=psn, port=49152) for n, psn in enumerate((104, 102)))
    ahead.send(*ahead.post(2048))
    behind.send(*behind.post(2048))
    ahead.ack((103,))
    return dict(pairs=[], kinds=[])


@scene()
def paired_by_acks_in_mid_stream(s):
    ends = [Requester(s, n, psn=10_000 * n + 50, back={"port": 60000 + n}) for n in range(3)]
    for c in ends:
        c.ack()
        c.send(*c.post(4096)[2:])
    in_step(ends)
    return dict(payload_bytes=3 * 12288, pairs=[pair(n) for n in range(3)], paired_by="acks", kinds=[])


@scene(1, 5, 300)
def capture_gap(s, missing):
    c = Requester(s)
    c.exchange(5)
    c.post_many(missing)
    c.exchange(5)
    return dict(payload_bytes=10240, kinds=["capture_gap"])


@scene()
def capture_misses_read_responses(s):
    c = Requester(s)
    c.read(4096)
    request, responses = c.post_read(4096)
    c.send(request)
    c.reply(responses[0], *responses[2:])
    c.read(4096)
    c.exchange(2)
    return dict(payload_bytes=13 * 1024, kinds=["capture_gap"])


@scene(10, 100)
def headers_rewritten(s, count):
    Requester(s, corrupt=True).exchange(count)
    return dict(icrc_bad=2 * count, kinds=["headers_rewritten"], whole=True)


@scene("quietly", "with_cm")
def cancelled_job(s, how):
    ends = [Requester(s, n) for n in range(4)]
    for c in ends if how == "with_cm" else ():
        c.connect()
    in_step(ends)
    for c in ends:
        c.send(*c.post(4096)[:3])
    for c in ends if how == "with_cm" else ():
        c.disconnect()
    s.wait(60 * SECOND)
    Requester(s, 9).exchange(3)
    return dict(kinds=[])
