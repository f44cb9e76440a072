"""Congestion and traffic classes."""

from .stage import A, B, SECOND, SEQUENCE_NAK, Requester, pair, scene


def stream(s, ends, rounds, marked=0, cnps=0, slower=1):
    """Each end sends a packet a round. One in `marked` carries CE, and one in `cnps` draws a CNP."""
    for i in range(rounds):
        start = s.now
        for c in ends:
            c.send(*c.post(), ce=bool(marked) and i % marked == 0)
            if cnps and i % cnps == 0:
                c.cnp()
            if i % 4 == 3:
                c.ack()
        s.now = max(s.now, start + 3 * len(ends) * s.step * slower)


@scene(100, 600)
def congestion_that_costs_nothing(s, rounds):
    c = Requester(s)
    stream(s, [c], rounds)
    stream(s, [c], rounds, marked=4, cnps=4)
    return dict(kinds=["congestion"], ce=rounds // 4, cnp=rounds // 4, pairs=[pair()])


@scene((100, 4), (600, 4), (600, 10), (100, 50))
def congestion_that_costs_throughput(s, load):
    rounds, slower = load
    c = Requester(s)
    stream(s, [c], rounds)
    stream(s, [c], rounds, marked=2, cnps=2, slower=slower)
    return dict(top="congestion", ce=rounds // 2, cnp=rounds // 2, pairs=[pair()])


@scene()
def what_the_capture_drops_is_no_slowdown(s):
    c = Requester(s)
    stream(s, [c], 200)
    before = len(s.records)
    stream(s, [c], 600, marked=2, cnps=2)
    s.records[before:] = [record for i, record in enumerate(s.records[before:]) if i % 60 < 20]
    return dict(kinds=["congestion", "capture_gap"])


@scene()
def a_marked_burst_and_then_a_trickle(s):
    c = Requester(s)
    stream(s, [c], 100)
    stream(s, [c], 100, marked=4, cnps=4)
    stream(s, [c], 50, slower=50)
    return dict(kinds=["congestion"])


@scene()
def congestion_seen_by_the_sender(s):
    c = Requester(s)
    stream(s, [c], 400)
    stream(s, [c], 400, cnps=2, slower=5)
    stream(s, [c], 400)
    return dict(top="congestion", cnp=200)


@scene()
def a_stray_mark_is_not_congestion(s):
    stream(s, [Requester(s)], 400, marked=400, cnps=400)
    return dict(kinds=[], ce=1, cnp=1)


@scene((4, 1), (8, 1), (8, 4), (16, 4))
def incast(s, load):
    senders, slower = load
    ends = [Requester(s, n, src=f"192.0.2.{10 + n}") for n in range(senders)]
    stream(s, ends, 60 if slower > 1 else 0)
    stream(s, ends, 60, marked=2, cnps=2, slower=slower)
    return dict(ce=30 * senders, cnp=30 * senders, **{"top": "incast"} if slower > 1 else {"first": "incast"})


@scene(60, 600)
def ce_without_cnp(s, rounds):
    stream(s, [Requester(s)], rounds, marked=2)
    return dict(top="ce_without_cnp", ce=rounds // 2)


@scene()
def marks_with_the_way_back_unseen(s):
    c = Requester(s)
    c.send(*c.post_many(300), ce=True)
    return dict(ce=300, absent="ce_without_cnp")


@scene(5, 30)
def drops_without_marks(s, times):
    c = Requester(s)
    for _ in range(times):
        c.exchange(5)
        packets = c.post_many(3)
        c.send(*packets[1:])
        c.ack(packets[0], SEQUENCE_NAK)
        c.cnp()
        c.send(*packets)
        c.ack()
    return dict(top="drops_without_marks", first="drops_without_marks", also="packet_loss", cnp=times, seq_naks=times, resent=2 * times)


@scene(("dscp", 10), ("dscp", 50), ("priority", 50))
def qos_mismatch(s, difference):
    field, count = difference
    c = Requester(s, out={field: 3}, back={field: 0})
    d = c.other_end()
    for _ in range(count):
        c.exchange(1, 4096)
        d.exchange(1, 4096)
    return dict(top="qos_mismatch")


@scene()
def qos_mismatch_between_writes_and_read_responses(s):
    c = Requester(s, back={"dscp": 0})
    for _ in range(30):
        c.exchange(1, 4096)
        c.read(4096)
    return dict(top="qos_mismatch")


@scene()
def jobs_an_hour_apart_may_differ_in_class(s):
    Requester(s, dscp=0).exchange(20, 4096)
    s.wait(3600 * SECOND)
    Requester(s, 1, src=B, dst=A).exchange(20, 4096)
    return dict(kinds=[])


@scene()
def acks_and_small_writes_have_their_own_class(s):
    c = Requester(s, back={"dscp": 48})
    d = c.other_end()
    for _ in range(100):
        d.exchange(1, 64)
        c.exchange(1, 4096)
    return dict(kinds=[])
