"""`rocesniff compare`, on recordings whose losses are known and on made ones."""

import json

import pytest
from harness import CAPTURES, needs_captures, read_json, rocesniff, run
from made_captures import SECOND, START, conversation, roce, timed, write_pcap

CLIENT = bytes([192, 0, 2, 1])
DELAY = 2000


def compare(*arguments):
    return json.loads(rocesniff("compare", "--json", *arguments).stdout)


def frames_with(verdict, direction):
    return [packet["frame"] for packet in direction["missing"] if packet["verdict"] == verdict]


def frames_only_in(path, other):
    """Soft-RoCE gives each packet its own IPv4 ID, so the ICRC alone says which never arrived."""
    arrived = {packet["crc"]["icrc"] for packet in read_json(other)}
    return [packet["frame"] for packet in read_json(path) if packet["crc"]["icrc"] not in arrived]


def far_end(records, without=(), clock=lambda time: time + 3600 * SECOND, change=lambda number, frame: frame):
    """The same traffic at the servers, less the frames with these numbers."""
    return [
        (clock(time + (DELAY if frame[26:30] == CLIENT else -DELAY)), change(number, frame))
        for number, (time, frame) in enumerate(records, 1)
        if number not in without
    ]


def ends(tmp_path, near, far):
    return write_pcap(tmp_path / "a.pcap", near), write_pcap(tmp_path / "b.pcap", far)


@pytest.mark.parametrize(
    "sender, receiver",
    [
        ("loss-after-tap", "loss-before-tap"),
        ("loss-random-after-tap", "loss-random-before-tap"),
        ("read-response-loss-after-tap", "read-response-loss-before-tap"),
        ("tail-loss-timeout", "tail-loss-timeout-receiver"),
        ("mtu-black-hole-short-tail", "mtu-black-hole-receiver"),
    ],
)
def test_names_exactly_the_dropped_packets(sender, receiver):
    dropped = json.loads((CAPTURES / "rxe" / "truth.json").read_text())[f"{sender}.pcap"]["dropped_after_tap"]
    paths = [CAPTURES / "rxe" / f"{name}.pcap" for name in (sender, receiver)]
    for order, forth, back in ((paths, "a_to_b", "b_to_a"), (paths[::-1], "b_to_a", "a_to_b")):
        result = compare(*order)
        assert frames_with("lost", result[forth]) == frames_only_in(*paths)
        assert result[forth]["lost"] == dropped == len(result[forth]["missing"])
        assert result[back]["sent"] == result[back]["arrived"] > 0
        assert not result["ends_guessed"]


def test_a_read_asked_again_behind_a_loss_is_not_itself_lost(tmp_path):
    sender = CAPTURES / "rxe" / "read-response-loss-after-tap.pcap"
    receiver = CAPTURES / "rxe" / "read-response-loss-before-tap.pcap"
    packets = read_json("--opcode", "read_response", receiver)
    first_copy = next(packet["frame"] for packet in packets if packet["psn"] == 300088)
    run("editcap", receiver, tmp_path / "b.pcap", first_copy, packets[0]["frame"] + 1)
    forth = compare(sender, tmp_path / "b.pcap")["a_to_b"]
    assert frames_with("lost", forth) == frames_only_in(sender, receiver)
    assert (forth["undetermined"], forth["missed_by_receiver_capture"]) == (1, 1)


@needs_captures
def test_traffic_with_a_third_host_is_not_loss():
    result = compare(*(CAPTURES / "public" / f"rxe_nccl_ring_node{node}.pcap" for node in (0, 1)))
    assert result["a_to_b"]["arrived"] + result["b_to_a"]["arrived"] == result["a"]["unrelated"] == result["b"]["unrelated"] == 92
    assert result["a_to_b"]["missing"] == result["b_to_a"]["missing"] == []


def test_tells_the_networks_loss_from_each_captures(tmp_path):
    # Frame 21 is lost and 24 is its identical resend. Frames 42 and 62 are SENDs that are acknowledged at once.
    records = timed(conversation(1, 100, lose={10}))
    near = [record for number, record in enumerate(records, 1) if number != 62]
    paths = ends(tmp_path, near, far_end(records, without={21, 42}))
    result = compare(*paths)
    assert [(packet["frame"], packet["verdict"], packet["evidence"]) for packet in result["a_to_b"]["missing"]] == [
        (21, "lost", "asked_for"),
        (42, "missed_by_capture", "answered"),
    ]
    assert result["a_to_b"]["missed_by_sender_capture"] == 1
    assert result["clock_offset_seconds"] == 3600 and result["round_trip_seconds"] == pytest.approx(2 * DELAY / SECOND)
    assert rocesniff("compare", *paths).stdout.startswith("The network lost 1 packet from A to B, and 0 from B to A.")


@pytest.mark.parametrize(
    "clock",
    [
        pytest.param(lambda time: time - 10**6 * SECOND, id="days behind"),
        pytest.param(lambda time: time + (time - START) // 2000, id="drifting"),
        pytest.param(lambda time: time + 40 * SECOND * (time > START + 2 * SECOND), id="stepped"),
    ],
)
def test_the_clocks_need_not_agree(tmp_path, clock):
    records = timed(conversation(1, 200, lose={20, 150}, first_psn=0xFFFFF0), step=SECOND // 100)
    result = compare(*ends(tmp_path, records, far_end(records, without={41, 304}, clock=clock)))
    assert frames_with("lost", result["a_to_b"]) == [41, 304]
    assert result["a_to_b"]["arrived"] + result["b_to_a"]["arrived"] == len(records) - 2


def test_what_only_one_capture_covers_is_not_missing(tmp_path):
    records = timed(conversation(1, 100))
    result = compare(*ends(tmp_path, records[:150], far_end(records)[50:]))
    for direction in (result["a_to_b"], result["b_to_a"]):
        assert (direction["arrived"], direction["outside_overlap"], direction["missing"]) == (50, 50, [])


def test_says_what_was_marked_on_the_way(tmp_path):
    def switch(number, frame):
        if number == 9:
            return frame[:-5] + b"?" + frame[-4:]
        return frame[:15] + bytes([{3: 106 | 3, 5: 2, 7: 104}.get(number, 106)]) + frame[16:]

    records = timed(conversation(1, 10, tos=106))
    forth = compare(*ends(tmp_path, records, far_end(records, change=switch)))["a_to_b"]
    assert [packet["frame"] for packet in forth["marked"]] == [3]
    assert [tuple(remark[key] for key in ("field", "from", "to")) for remark in forth["remarks"]] == [("dscp", 26, 0), ("ecn", 2, 0)]
    assert (forth["ce_marked"], forth["remarked"], forth["corrupted"], forth["lost"]) == (1, 2, 1, 0)


def test_does_not_blame_the_network_without_evidence(tmp_path):
    """UC has no acknowledgements, and traffic one way does not show which end sent it."""
    records = timed([roce("192.0.2.1", "192.0.2.2", 7, psn, 0x24) for psn in range(10)])
    paths = ends(tmp_path, records, far_end(records, without={4}))
    result = compare(*paths)
    assert result["ends_guessed"] and result["a_to_b"]["lost"] == 0 and frames_with("undetermined", result["a_to_b"]) == [4]
    stated = compare(*paths, "--at-b", "192.0.2.1")
    assert not stated["ends_guessed"] and stated["b_to_a"]["missed_by_sender_capture"] == 1


def test_refuses_what_cannot_be_compared(tmp_path):
    paths = ends(tmp_path, timed(conversation(1, 3)), timed(conversation(2, 3)))
    assert "no packet in common" in rocesniff("compare", *paths, status=1).stderr
    assert "Save it to a file" in rocesniff("compare", paths[0], "-", status=1).stderr
