"""Connections that the CM sets up, or fails to."""

from .stage import MS, REJ, REP, REQ, SECOND, SEND, Requester, in_step, pair, scene


@scene(8, 28)
def connect_rejected(s, reason):
    c = Requester(s)
    c.manage(REQ)
    c.manage(REJ, reason)
    return dict(top="connect_rejected", whole=True)


@scene(4, 16)
def connect_unanswered(s, times):
    c = Requester(s)
    for _ in range(times):
        c.manage(REQ)
        s.now += 4300 * MS
    return dict(top="connect_unanswered", whole=True)


@scene()
def slow_connect(s):
    c = Requester(s)
    c.manage(REQ)
    s.wait(SECOND)
    c.manage(REP)
    c.exchange(3)
    return dict(kinds=[], paired_by="cm", whole=True)


@scene(1, 10)
def connect_loop(s, seconds):
    for n in range(10):
        c = Requester(s, n)
        c.connect()
        c.exchange(1, 64, SEND)
        c.disconnect()
        s.now += seconds * SECOND
    return dict(top="connect_loop", pairs=[pair(n) for n in range(10)], whole=True)


@scene()
def many_connections_at_once_are_no_loop(s):
    ends = [Requester(s, n) for n in range(32)]
    for c in ends:
        c.connect()
    in_step(ends, 1)
    for c in ends:
        c.disconnect()
    return dict(kinds=[], pairs=[pair(n) for n in range(32)], whole=True)
