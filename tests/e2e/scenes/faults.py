"""Loss, silence and errors."""

from .stage import ACCESS_NAK, MS, RNR_NAK, SEND, SEQUENCE_NAK, US, Requester, in_step, pair, scene


@scene("before_capture", "after_capture")
def loss(s, where):
    c = Requester(s, psn=2**24 - 8)
    c.exchange(5)
    packets = c.post_many(6)
    c.send(*packets[:2], *packets[2 + (where == "before_capture") :])
    c.ack(packets[2], SEQUENCE_NAK)
    c.send(*packets[2:])
    c.ack()
    c.exchange(5)
    return dict(top="packet_loss", where=where, payload_bytes=16384, seq_naks=1, resent=3 + (where == "after_capture"))


@scene()
def first_packet_lost(s):
    c = Requester(s, psn=0)
    packets = c.post_many(4)
    c.send(*packets[1:])
    c.ack(packets[0], SEQUENCE_NAK)
    c.send(*packets)
    c.ack()
    return dict(top="packet_loss", where="before_capture", payload_bytes=4096, seq_naks=1, resent=3, pairs=[pair()])


@scene()
def resend_lost_as_well(s):
    c = Requester(s)
    c.exchange(3)
    packets = c.post_many(4)
    c.send(*packets[1:])
    c.ack(packets[0], SEQUENCE_NAK)
    c.send(*packets[1:])
    c.retry(*packets, times=1)
    c.ack()
    return dict(top="packet_loss", where="before_capture", payload_bytes=7168, seq_naks=1, resent=6, timeouts=1)


@scene()
def loss_on_a_mirror_that_doubles_everything(s):
    expected = loss(s, "before_capture")
    s.records = [(time + delay, frame) for time, frame in s.records for delay in (0, min(s.step // 5, 2 * US))]
    return expected


@scene()
def loss_among_qps_that_cannot_be_paired(s):
    ends = [Requester(s, n, psn=0, port=49152) for n in range(3)]
    in_step(ends)
    for c, packets in [(c, c.post_many(3)) for c in ends]:
        c.send(*packets)
        if c is ends[0]:
            c.ack(packets[1], SEQUENCE_NAK)
            c.send(*packets[1:])
        c.ack()
    return dict(top="packet_loss", where="after_capture", payload_bytes=39 * 1024, seq_naks=1, resent=2)


@scene(1, 200)
def lasting_loss_is_one_finding(s, rounds):
    c = Requester(s)
    for _ in range(rounds):
        packets = c.post_many(3, 64)
        c.send(packets[0], packets[2])
        c.ack(packets[1], SEQUENCE_NAK)
        c.send(*packets[1:])
        c.ack()
    return dict(top="packet_loss", where="before_capture", payload_bytes=rounds * 192, seq_naks=rounds, resent=rounds)


@scene()
def selective_repeat(s):
    c = Requester(s)
    c.exchange(3)
    packets = c.post_many(6)
    c.send(*packets[:2], *packets[3:])
    c.ack(packets[2], SEQUENCE_NAK)
    c.send(packets[2])
    c.ack()
    return dict(top="packet_loss", where="before_capture", payload_bytes=9216, seq_naks=1)


@scene()
def loss_with_requests_alone(s):
    c = Requester(s)
    packets = c.post_many(20)
    c.send(*packets[:7], *packets[8:12], *packets[7:])
    return dict(top="packet_loss", payload_bytes=20480, resent=4, timeouts=None)


@scene()
def loss_with_responses_alone(s):
    c = Requester(s)
    packets = c.post_many(20)
    c.ack(packets[3])
    c.ack(packets[7], SEQUENCE_NAK)
    c.ack()
    return dict(top="packet_loss", seq_naks=1)


@scene()
def nak_whose_resend_was_not_captured(s):
    c = Requester(s)
    c.exchange(3)
    packets = c.post_many(4)
    c.send(*packets)
    c.ack(packets[1], SEQUENCE_NAK)
    c.ack()
    c.exchange(3)
    return dict(top="packet_loss", where="after_capture", seq_naks=1, payload_bytes=10240)


@scene(0, 5)
def tail_loss(s, warm_up):
    c = Requester(s)
    c.exchange(warm_up)
    packets = c.post(3000)
    c.send(*packets)
    c.retry(*packets, times=1)
    c.ack()
    c.exchange(3)
    return dict(top="packet_loss", resent=3, timeouts=1, payload_bytes=6072 + 1024 * warm_up)


@scene("before_capture", "after_capture")
def read_response_lost(s, where):
    c = Requester(s)
    c.read(4096)
    request, responses = c.post_read(6144)
    c.send(request)
    c.reply(*responses[:2], *responses[2 + (where == "before_capture") :])
    c.psn = responses[2][0]
    c.read(4096)
    c.read(4096)
    return dict(top="packet_loss", where=where, payload_bytes=14336, resent=None)


@scene(1, 3)
def needless_resend(s, resends):
    """Every copy arrives and is answered, but later than the retry timer."""
    c = Requester(s)
    c.exchange(3)
    for _ in range(6):
        packets = c.post()
        c.send(*packets)
        c.retry(*packets, times=resends)
        s.wait(s.timeout // 4)
        for _ in range(1 + resends):
            c.ack()
    return dict(top="needless_resend", resent=6 * resends, timeouts=6 * resends, payload_bytes=9216)


@scene()
def needless_resend_at_the_responder(s):
    """The ACK passes the tap, and the resend that crossed it follows at once."""
    c = Requester(s)
    for _ in range(8):
        packets = c.post()
        c.send(*packets)
        s.time_out()
        c.ack()
        c.send(*packets)
        c.ack()
    return dict(top="needless_resend", resent=8, timeouts=None, payload_bytes=8192)


@scene(200 * US, 4 * MS)
def needless_resend_with_a_short_timer(s, timer):
    s.step, s.timeout = min(s.step, timer // 20), timer
    s.counts_ip_ids |= timer < MS  # Only its IP ID tells so prompt a resend from a mirror's copy.
    return needless_resend(s, 1)


@scene(64, 1024, 4096)
def peer_silent(s, size):
    c = Requester(s)
    c.exchange(5, size)
    packets = c.post(size)
    c.send(*packets)
    c.retry(*packets)
    return dict(top="peer_silent", severity="error", timeouts=7, resent=7 * len(packets), pairs=[pair()])


@scene()
def peer_silent_with_adaptive_retries(s):
    c = Requester(s)
    c.exchange(5)
    packets = c.post()
    c.send(*packets)
    for wait in (8, 16, 32, 64, 128, 256, 512):
        s.now += wait * MS
        c.send(*packets)
    return dict(top="peer_silent", timeouts=7, resent=7)


@scene("peer_silent", "never_answered")
def many_qps_to_one_dead_peer(s, kind):
    ends = [Requester(s, n, psn=0) for n in range(12)]
    in_step(ends, 3 if kind == "peer_silent" else 0)
    stuck = [(c, c.post()) for c in ends]
    for _ in range(8):
        for c, packets in stuck:
            c.send(*packets)
        s.time_out()
    return dict(top=kind, timeouts=84, resent=84)


@scene((0, 64), (0, 4096), (5000, 64), (5000, 4096))
def never_answered(s, message):
    c = Requester(s, psn=message[0])
    packets = c.post(message[1])
    c.send(*packets)
    c.retry(*packets)
    return dict(top="never_answered", severity="error", timeouts=7, resent=7 * len(packets), payload_bytes=message[1])


@scene()
def read_never_answered(s):
    c = Requester(s, psn=0)
    request, _ = c.post_read(8192)
    c.send(request)
    c.retry(request)
    return dict(top="never_answered", timeouts=7, resent=7)


@scene(4096, 16384)
def mtu_blackhole(s, size):
    c = Requester(s, mtu=4096)
    c.exchange(5, 64)
    packets = c.post(size)
    c.send(*packets)
    c.retry(*packets)
    return dict(top="mtu_blackhole", timeouts=7, resent=7 * len(packets))


@scene((0, 655.36, 1), (14, 1.28, 30))
def receiver_not_ready(s, timer):
    code, milliseconds, times = timer
    c = Requester(s)
    c.exchange(3, 64, SEND)
    packets = c.post(3000, SEND)
    for _ in range(times):
        c.send(*packets)
        c.ack(packets[0], RNR_NAK | code)
        c.ack(packets[0], SEQUENCE_NAK)
        s.now += int(milliseconds * MS)
    c.send(*packets)
    c.ack()
    return dict(top="receiver_not_ready", rnr_naks=times, seq_naks=times, resent=3 * times, payload_bytes=3192)


@scene((0x61, 0), (ACCESS_NAK, 3), (0x63, 3))
def remote_error(s, nak):
    c = Requester(s)
    c.exchange(nak[1])
    packets = c.post(2048)
    c.send(*packets)
    c.ack(packets[0], nak[0])
    return dict(top="remote_error", severity="error", pairs=[pair()])


@scene(1, 5)
def icrc_errors(s, times):
    c = Requester(s)
    for _ in range(times):
        c.exchange(10)
        packets = c.post_many(3)
        c.send(packets[0], corrupt=True)
        c.send(*packets[1:])
        c.ack(packets[0], SEQUENCE_NAK)
        c.send(*packets)
        c.ack()
    return dict(top="icrc_errors", first="icrc_errors", also="packet_loss", icrc_bad=times, seq_naks=times, resent=None,
                payload_bytes=times * 13 * 1024, whole=True)


@scene()
def icrc_errors_without_resends(s):
    c = Requester(s)
    for _ in range(5):
        c.exchange(9)
        c.exchange(corrupt=True)
    return dict(top="icrc_errors", icrc_bad=5, whole=True)
