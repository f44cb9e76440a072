"""Severity in proportion, the facts that a finding states, and telling the path from the peer."""

from .networks import lose_one
from .stage import ACCESS_NAK, MS, RNR_NAK, SEND, US, A, Requester, scene

INVALID_REQUEST_NAK = 0x61


@scene(3, 5, 7)
def a_cancelled_jobs_adaptive_retries(s, retries):
    c = Requester(s)
    c.exchange(20)
    stuck = c.post(3000)
    c.send(*stuck)
    for retry in range(retries):
        s.now += 3 * MS << retry
        c.send(*stuck)
    return dict(resent=3 * retries, timeouts=None)


@scene(1, 2)
def few_retries_allowed_by_the_cm(s, retries):
    c = Requester(s)
    c.connect(timeout=16, retries=retries)
    c.exchange(5)
    stuck = c.post()
    c.send(*stuck)
    s.timeout = 269 * MS
    c.retry(*stuck, times=retries)
    s.now += 2000 * MS
    Requester(s, 1, dst="192.0.2.9").exchange()
    return dict(top="peer_silent", resent=retries, timeouts=retries, says=[f"set up with {retries} retr", "268 ms apart"], whole=True)


@scene(0, 2)
def rnr_retries_run_out(s, allowed):
    c = Requester(s)
    c.connect(rnr_retries=allowed)
    packets = c.post(200, SEND)
    for attempt in range(allowed + 1):
        s.now += 2 * MS * (attempt > 0)
        c.send(*packets)
        c.ack(packets[0], RNR_NAK + 14)
    c.disconnect()
    return dict(top="receiver_not_ready", severity="error", resent=allowed, rnr_naks=allowed + 1,
                says=[f"{allowed} RNR retries", "DREQ"], whole=True)


@scene()
def unequal_mtus(s):
    c = Requester(s, mtu=2048)
    peer = c.other_end()
    peer.mtu = 512
    c.exchange(2, 100)
    peer.exchange(2, 2000)
    packets = c.post(8192)
    c.send(*packets)
    c.ack(packets[0], INVALID_REQUEST_NAK)
    return dict(top="remote_error", says=["2048 bytes of payload", "own have 512"])


@scene("write", "reads")
def the_refused_request(s, which):
    c = Requester(s)
    c.exchange(3, 2048)
    requests = c.post(5000) if which == "write" else [c.post_read(3000)[0] for _ in range(17)]
    c.send(*requests)
    if which == "write":
        c.ack(requests[0], ACCESS_NAK)
        return dict(top="remote_error", says=["WRITE of 5000 bytes at address 0x10000 with R_Key 0x7"])
    c.ack(requests[-1], INVALID_REQUEST_NAK)
    return dict(top="remote_error", says=["READ of 3000 bytes", "17 READs"])


def several_paths(s, count):
    ends = [Requester(s, n, psn=40_000 * n) for n in range(count)]
    for c in ends:
        c.exchange(4)
    return ends


@scene((8, 5), (16, 2, 9, 13), (8, 4, 5, 6, 7), (16, 0, 1, 2, 3))
def some_qps_die(s, shape):
    ends = several_paths(s, shape[0])
    stuck = {ends[n]: ends[n].post() for n in shape[1:]}
    for _ in range(8):
        for c in ends:
            c.send(*stuck[c]) if c in stuck else c.exchange()
        s.time_out()
    counts = dict(resent=7 * len(stuck), timeouts=7 * len(stuck), connection_count=len(stuck))
    # A process's QPs have neighbouring numbers.
    if len(stuck) == 4:
        return counts | dict(top="peer_silent", says=["The host and its link are alive"])
    return counts | dict(top="bad_path", says=["fail: " + ", ".join(str(50000 + n) for n in shape[1:]) + ";", "work: 50000, 50001"])


@scene(1, 6)
def some_qps_lose_packets(s, lossy):
    ends = several_paths(s, 6)
    for _ in range(10):
        for c in ends:
            lose_one(c) if c in ends[-lossy:] else c.exchange(1, 10 * 1024)
    counts = dict(resent=40 * lossy, seq_naks=10 * lossy)
    if lossy == 6:
        return counts | dict(top="packet_loss")
    return counts | dict(top="bad_path", also="packet_loss", says=["fail: 50005;", "work: 50000"])


@scene("slow", "further", "alike", "one_stall")
def sixteen_peers(s, last):
    s.step = 1 * US
    ends = [Requester(s, n, A, f"192.0.2.{10 + n}", back={"ttl": 60 if (n, last) == (15, "further") else 63}) for n in range(16)]
    for index in range(60):
        for c in ends:
            c.send(*c.post(64))
            slow = c is ends[15] and last in ("slow", "further")
            s.wait(40 * MS if c is ends[15] and (last, index) == ("one_stall", 30) else 80 * US if slow else 10 * US)
            c.ack()
        s.now += 50 * MS
    if last == "slow":
        return dict(top="slow_peer", peer="192.0.2.25", says=["15 others"])
    return dict(kinds=["slow_peer"] if last == "further" else [])
