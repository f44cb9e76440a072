"""Every field that `rocesniff read` shares with tshark, and the reference verdicts."""

import collections
import csv
import ipaddress
import random
import struct

import pytest
from harness import CAPTURES, needs_captures, read_json, run
from made_captures import START, roce, write_pcap


def same_names(ours, theirs, names):
    """`names` holds "our_name=their_name" words; one name stands for both."""
    return {f"{ours}.{word.split('=')[0]}".lstrip("."): f"{theirs}.{word.split('=')[-1]}" for word in names.split()}


NODE_INFO = """base_version=baseversion class_version=classversion node_type=nodetype ports=numports revision
    system_image_guid=systemimageguid node_guid=nodeguid port_guid=portguid partition_cap=partitioncap
    device_id=deviceid local_port=localportnum vendor_id=vendorid"""
PORT_INFO = """m_key gid_prefix=guid lid sm_lid=mastersmlid capability_mask=capabilitymask diag_code=diagcode lmc
    m_key_lease=m_keyleaseperiod local_port=localportnum link_width_enabled=linkwidthenabled sm_sl=mastersmsl
    link_width_supported=linkwidthsupported link_width_active=linkwidthactive link_speed_supported=linkspeedsupported
    port_state=portstate physical_state=portphysicalstate link_down_default_state=linkdowndefaultstate vl_cap=vlcap
    link_speed_active=linkspeedactive link_speed_enabled=linkspeedenabled neighbor_mtu=neighbormtu mtu_cap=mtucap
    vl_high_limit=vlhighlimit vl_stall_count=vlstallcount hoq_life=hoqlife operational_vls=operationalvls
    m_key_violations=m_keyviolations pkey_violations=p_keyviolations qkey_violations=q_keyviolations guid_cap=guidcap
    client_reregister=clientreregister subnet_timeout=subnettimeout response_time=resptimevalue
    local_phy_errors=localphyerrors overrun_errors=overrunerrors"""
IB = "infiniband"

# Our JSON path, and tshark's field. A CM message's path starts with its kind.
FIELDS = (
    {"length": "frame.len", "captured": "frame.cap_len", "crc.icrc": f"{IB}.invariant.crc", "crc.vcrc": f"{IB}.variant.crc"}
    | {"immediate.data": f"{IB}.immdt", "ieth.rkey": f"{IB}.ieth", "atomic_ack.original": f"{IB}.atomicacketh.origremdt"}
    | same_names("eth", "eth", "src dst")
    | same_names("vlan", "vlan", "id priority drop_eligible=dei")
    | same_names("ip4", "ip", "src dst dscp=dsfield.dscp ecn=dsfield.ecn length=len id dont_fragment=flags.df ttl")
    | same_names("ip6", "ipv6", "src dst dscp=tclass.dscp ecn=tclass.ecn flow_label=flow payload_length=plen hop_limit=hlim")
    | same_names("udp", "udp", "src_port=srcport dst_port=dstport length checksum")
    | same_names("lrh", f"{IB}.lrh", "vl version=lver sl next_header=lnh dlid words=pktlen slid")
    | same_names("grh", f"{IB}.grh", """version=ipver traffic_class=tclass flow_label=flowlabel payload_length=paylen
        next_header=nxthdr hop_limit=hoplmt sgid dgid""")
    | same_names("", f"{IB}.bth", "opcode dest_qp=destqp psn")
    | same_names("bth", f"{IB}.bth", "solicited=se migrated=m pad_count=padcnt version=tver pkey=p_key ack_request=a reserved7")
    | same_names("deth", f"{IB}.deth", "qkey=q_key src_qp=srcqp")
    | same_names("reth", f"{IB}.reth", "address=va rkey=r_key length=dmalen")
    | same_names("atomic", IB, "address=reth.va rkey=reth.r_key swap_or_add=atomiceth.swapdt compare=atomiceth.cmpdt")
    | same_names("aeth", f"{IB}.aeth", "syndrome msn nak=syndrome.error_code")
    | same_names("mad", f"{IB}.mad", """base_version=baseversion class=mgmtclass class_version=classversion method status
        class_specific=classspecific transaction_id=transactionid attr_id=attributeid attr_modifier=attributemodifier""")
    | same_names("REQ", f"{IB}.cm.req", """service_id=serviceid service_port=serviceid.dport ca_guid=localcaguid srq pkey
        qkey=localqkey qp=localqpn responder_resources=responderres initiator_depth=initdepth mtu=pppmtu sl=prim_sl
        remote_cm_timeout=remoteresptout transport=transpsvctype flow_control=e2eflowctrl starting_psn=startpsn
        local_cm_timeout=localresptout retry_count=retrcount rnr_retry_count=rnrretrcount max_cm_retries=maxcmretr
        extended_transport=ext_transport local_lid=prim_locallid remote_lid=prim_remotelid flow_label=prim_flowlabel
        packet_rate=prim_pktrate traffic_class=prim_tfcclass hop_limit=prim_hoplim ack_timeout=prim_localacktout
        local_gid6=prim_localgid remote_gid6=prim_remotegid local_gid4=prim_localgid_ipv4 remote_gid4=prim_remotegid_ipv4
        rdma_cm.src_port=ip_cm.sport rdma_cm.src4=ip_cm.sip4 rdma_cm.dst4=ip_cm.dip4 rdma_cm.src6=ip_cm.sip6
        rdma_cm.dst6=ip_cm.dip6""")
    | same_names("REP", f"{IB}.cm.rep", """remote_id=remotecommid qkey=localqkey qp=localqpn starting_psn=startpsn srq
        responder_resources=respres initiator_depth=initdepth ack_timeout=tgtackdelay flow_control=e2eflowctrl
        rnr_retry_count=rnrretrcount ca_guid=localcaguid""")
    | {"REQ.local_id": f"{IB}.cm.req", "REP.local_id": f"{IB}.cm.rep", "DREQ.remote_qp": f"{IB}.cm.req.remoteqpneecn"}
    | same_names("RTU", f"{IB}.cm.rtu", "local_id=localcommid remote_id=remotecommid")
    | same_names("REJ", f"{IB}.cm.rej", "local_id=localcommid remote_id=remotecommid answers=msgrej reason")
    | same_names("DREQ", f"{IB}.cm.dreq", "local_id=localcommid remote_id=remotecommid")
    | same_names("DREP", f"{IB}.cm.drsp", "local_id=localcommid remote_id=remotecommid")
    | same_names("mad.smp", IB, """m_key=smplid.mkey hop_pointer=smpdirected.hoppointer hop_count=smpdirected.hopcount
        dr_slid=smpdirected.drslid dr_dlid=smpdirected.drdlid""")
    | same_names("mad.sa", IB, """sm_key=sa.smkey attribute_offset=sa.attributeoffset component_mask=sa.componentmask
        rmpp_type=rmpp.rmpptype rmpp_status=rmpp.rmppstatus""")
    | same_names("mad.node_description", f"{IB}.nodedescription", "description=nodestring")
    | same_names("mad.node_info", f"{IB}.nodeinfo", NODE_INFO)
    | same_names("mad.node_record", f"{IB}.nodeinfo", NODE_INFO)
    | same_names("mad.node_record", IB, "lid=sa.lid description=nodedescription.nodestring")
    | same_names("mad.port_info", f"{IB}.portinfo", PORT_INFO)
    | same_names("mad.port_info_record", f"{IB}.portinfo", PORT_INFO)
    | same_names("mad.port_info_record", f"{IB}.sa", "end_port_lid=endportlid port=portnum")
    | same_names("mad.switch_info", f"{IB}.switchinfo", """linear_fdb_cap=linearfdbcap random_fdb_cap=randomfdbcap
        multicast_fdb_cap=multicastfdbcap linear_fdb_top=linearfdbtop default_port=defaultport life_time=lifetimevalue
        port_state_change=portstatechange lids_per_port=lidsperport partition_enforcement_cap=partitionenforcementcap
        enhanced_port0=enhancedportzero""")
    | same_names("mad.sm_info", f"{IB}.sminfo", "guid sm_key activity_count=actcount priority state=smstate")
    | same_names("mad.notice", f"{IB}.notice", """generic=isgeneric type producer_type=producertypevendorid
        trap=trapnumberdeviceid issuer_lid=issuerlid toggle=noticetoggle count=noticecount""")
    | same_names("mad.link_record", f"{IB}.linkrecord", "from_lid=fromlid from_port=fromport to_port=toport to_lid=tolid")
    | same_names("mad.service_record", f"{IB}.linkrecord", "service_id=serviceid gid=servicegid pkey=servicep_key lease=servicelease")
    | same_names("mad.path_record", f"{IB}.pathrecord", """dgid sgid dlid slid flow_label=flowlabel hop_limit=hoplimit sl
        traffic_class=tclass reversible paths=numbpath pkey=p_key mtu_selector=mtuselector mtu rate preference
        rate_selector=rateselector packet_life_selector=packetlifetimeselector packet_life=packetlifetime""")
    | same_names("mad.mcmember_record", f"{IB}.mcmemberrecord", """mgid port_gid=portgid qkey=q_key mlid mtu rate sl scope
        traffic_class=tclass pkey=p_key flow_label=flowlabel hop_limit=hoplimit join_state=joinstate""")
    | same_names("mad.class_port_info", f"{IB}.classportinfo", """base_version=baseversion class_version=classversion
        capability_mask=capabilitymask capability_mask2=capabilitymask2 response_time=resptimevalue
        redirect_gid=redirectgid redirect_lid=redirectlid redirect_qp=redirectqp""")
    | same_names("mad.port_counters", f"{IB}.portcounters", """port=portselect counter_select=counterselect
        symbol_errors=symbolerrorcounter link_error_recoveries=linkerrorrecoverycounter link_downed=linkdownedcounter
        rcv_errors=portrcverrors rcv_remote_physical_errors=portrcvremotephysicalerrors vl15_dropped=vl15dropped
        rcv_switch_relay_errors=portrcvswitchrelayerrors xmit_discards=portxmitdiscards xmit_data=portxmitdata
        xmit_constraint_errors=portxmitconstrainterrors rcv_constraint_errors=portrcvconstrainterrors
        local_link_integrity_errors=locallinkintegrityerrors excessive_buffer_overruns=excessivebufferoverrunerrors
        rcv_data=portrcvdata xmit_packets=portxmitpkts rcv_packets=portrcvpkts""")
    | same_names("mad.port_counters_extended", f"{IB}.portcounters_ext", """port=portselect xmit_data=portxmitdata
        rcv_data=portrcvdata xmit_packets=portxmitpkts rcv_packets=portrcvpkts unicast_xmit_packets=portunicastxmitpkts
        unicast_rcv_packets=portunicastrcvpkts multicast_xmit_packets=portmulticastxmitpkts
        multicast_rcv_packets=portmulticastrcvpkts""")
)  # fmt: skip
BYTE_STRINGS = {f"{IB}.immdt", f"{IB}.ieth"}


def flattened(value, path=""):
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = value[0]  # tshark stops at a table's first record.
    if not isinstance(value, dict):
        return {path[1:]: value}
    return {key: leaf for name, part in value.items() for key, leaf in flattened(part, f"{path}.{name}").items()}


def our_fields(packet):
    packet = dict(packet)
    if ip := packet.pop("ip", None):
        packet[f"ip{ip['version']}"] = ip | {"src": packet["src"], "dst": packet["dst"]}
    if "cm" in packet.get("mad", {}):
        packet[packet["mad"]["attr_name"]] = packet["mad"]["cm"]
    fields = flattened(packet)
    # tshark has one field for each IP version.
    for name in ("REQ.local_gid", "REQ.remote_gid", "REQ.rdma_cm.src", "REQ.rdma_cm.dst"):
        if name in fields:
            fields[name + ("6" if ":" in fields[name] else "4")] = fields[name]
    return fields


def agrees(ours, theirs, field):
    if not isinstance(ours, str):
        return ours == int(theirs, 16 if field in BYTE_STRINGS or theirs.startswith("0x") else 10)
    try:
        address = ipaddress.ip_address(theirs)
        return ipaddress.ip_address(ours) == (getattr(address, "ipv4_mapped", None) or address)
    except ValueError:
        return ours == theirs


def why_tshark_differs(packet, name):
    """Empty where tshark is right."""
    if name in ("REQ.flow_label", "REQ.packet_rate"):
        return "it reads that word of a REQ one byte early; Linux's ibta_vol1_c12.h has them at bytes 88 and 91"
    if packet["opcode"] >> 5 == 2 and name.split(".")[0] in ("deth", "reth", "aeth"):
        return "it does not know that DC has 20 bytes of its own after the BTH"
    return ""


def check_against_tshark(path):
    """Returns the names of our fields that were compared."""
    columns = ["frame.number", *sorted(set(FIELDS.values()))]
    flags = [word for column in columns for word in ("-e", column)]
    shown = run("tshark", "-n", "--disable-protocol", "tftp", "-r", path, "-Y", f"{IB}.bth", "-Tfields", "-Eoccurrence=f", *flags)
    rows = [dict(zip(columns, line.split("\t"), strict=True)) for line in shown.stdout.splitlines()]
    packets = read_json(path)
    assert [packet["frame"] for packet in packets] == [int(row["frame.number"]) for row in rows]
    compared, wrong = set(), collections.defaultdict(list)
    for packet, row in zip(packets, rows):
        for name, ours in our_fields(packet).items():
            theirs = row.get(FIELDS.get(name))
            if theirs:
                compared.add(name)
                if not agrees(ours, theirs, FIELDS[name]) and not why_tshark_differs(packet, name):
                    wrong[name].append((packet["frame"], ours, theirs))
    assert {name: cases[:2] for name, cases in wrong.items()} == {}
    return compared


def write_mads(path, mads):
    """As InfiniBand packets in ERF records, with no valid CRCs."""
    records = []
    for mad in mads:
        qp = int(mad[1] not in (0x01, 0x81))
        packet = struct.pack(">BBHHH BBHII II", 0 if qp else 0xF0, 2, 1, 72, 2, 0x64, 0, 0xFFFF, qp, 0, 0x80010000, qp) + mad + bytes(6)
        records.append((START, struct.pack("<Q", START // 10**9 << 32) + struct.pack(">BBHHH", 21, 4, 16 + 290, 0, 290) + packet))
    return write_pcap(path, records, link_type=197)


@pytest.fixture
def listed_mads():
    lines = (CAPTURES / "mads" / "mads.txt").read_text().splitlines()
    return [line.split() for line in lines if not line.startswith("#")]


@needs_captures
def test_every_reference_capture_agrees_with_tshark(tmp_path, listed_mads):
    files = sorted(CAPTURES.glob("*/*.pcap*"))
    infiniband = [path for path in files if path.name.startswith("ib_")]
    run("mergecap", "-a", "-w", tmp_path / "all.pcapng", *(path for path in files if path not in infiniband))
    mads = write_mads(tmp_path / "mads.pcap", (bytes.fromhex(row[-1]) for row in listed_mads))
    compared = set().union(*(check_against_tshark(path) for path in (tmp_path / "all.pcapng", *infiniband, mads)))
    assert {name for name in FIELDS.keys() - compared if not name.startswith("mad.service_record")} == set()


def test_random_bytes_in_every_field_agree_with_tshark(tmp_path):
    """Real traffic leaves most fields at zero, where a wrong offset would not show."""
    noise = random.Random(1).randbytes
    subnet = [(0x01, 0x81, attribute) for attribute in (0x02, 0x11, 0x12, 0x15, 0x20)]
    records = [(0x03, 0x81, attribute) for attribute in (0x12, 0x20, 0x31, 0x35, 0x38)]
    others = [*((0x04, 0x81, attribute) for attribute in (0x01, 0x12, 0x1D)), *((0x07, 0x03, kind) for kind in (0x10, *range(0x12, 0x17)))]
    mads = [
        struct.pack(">BBBB4x8sH2x4s", 1, mgmt_class, 2, method, noise(8), attribute, noise(4))
        + (bytes(12) + noise(220) if mgmt_class == 0x03 else noise(232))
        for mgmt_class, method, attribute in 8 * (subnet + records + others)
    ]
    compared = check_against_tshark(write_mads(tmp_path / "mads.pcap", mads))
    assert {"mad.service_record.lease", "mad.port_info.hoq_life", "REQ.ack_timeout", "REJ.reason"} <= compared

    opcodes = [*range(0x15), 0x16, 0x17, *range(0x20, 0x2C), 0x64, 0x65]
    frames = [roce("192.0.2.1", "192.0.2.2", 0x12A, 1, opcode, noise(64)) for opcode in opcodes]
    compared = check_against_tshark(write_pcap(tmp_path / "opcodes.pcap", ((START, frame) for frame in frames)))
    assert {"atomic.compare", "ieth.rkey", "immediate.data", "deth.src_qp"} <= compared


def test_headers_that_tshark_does_not_know(tmp_path):
    reth = bytes.fromhex("0000000000001000 00000022 00000008")
    cases = {
        0x4A: (bytes.fromhex("00000007 00000011 00000005") + reth, {"rdeth.ee_context": 7, "deth.src_qp": 5, "reth.rkey": 0x22}),
        0x51: (bytes.fromhex("00000007 64000001"), {"rdeth.ee_context": 7, "aeth.nak_name": "invalid RD request"}),
        0xAA: (bytes.fromhex("00000009") + reth, {"xrceth.srq": 9, "reth.length": 8}),
        0xB1: (bytes.fromhex("2c000001"), {"aeth.kind": "rnr_nak", "aeth.rnr_wait_us": 640}),
        0x1C: (bytes.fromhex("00000012") + reth, {"feth.selectivity_name": "region", "feth.placement_name": "persistent"}),
        0x1D: (reth + bytes(8), {"opcode_name": "RC_ATOMIC_WRITE", "reth.address": 0x1000, "payload_length": 8}),
        0x81: (bytes(range(16)), {"cnp.reserved": bytes(range(16)).hex()}),
        0xE5: (bytes(8), {"opcode_name": "VENDOR_0xE5", "icrc": "good", "dest_qp": 0x12A}),
    }
    frames = [(START, roce("192.0.2.1", "192.0.2.2", 0x12A, 1, opcode, body)) for opcode, (body, _) in cases.items()]
    for packet, (_, expected) in zip(read_json(write_pcap(tmp_path / "in.pcap", frames)), cases.values(), strict=True):
        assert expected.items() <= flattened(packet).items()


@needs_captures
def test_icrc_verdicts_are_the_expected_ones():
    with open(CAPTURES / "public" / "expected_icrc.tsv") as table:
        expected = [tuple(row) for row in csv.reader(table, delimiter="\t")][1:]
    found = []
    for name in dict.fromkeys(row[0] for row in expected):
        for packet in read_json(CAPTURES / "public" / name):
            kind = packet["encap"] + (f"-ipv{packet['ip']['version']}" if "ip" in packet else "")
            found.append(tuple(map(str, (name, packet["frame"], kind, packet["opcode"], packet["dest_qp"], packet["psn"], packet["icrc"]))))
            assert packet["encap"] != "ib" or packet["crc"]["vcrc_good"]
    assert found == expected


def test_a_requests_flow_label_is_the_one_that_linux_derives_from_its_ports():
    request = read_json(CAPTURES / "rxe" / "connect-rejected.pcap")[0]["mad"]["cm"]
    assert request["flow_label"] == (31 * request["rdma_cm"]["src_port"] + request["service_port"]) & 0xFFFFF


def test_soft_roce_never_sends_a_bad_icrc():
    assert {packet["icrc"] for packet in read_json(CAPTURES / "rxe")} == {"good"}


def test_mads_decode_as_listed(tmp_path, listed_mads):
    packets = read_json(write_mads(tmp_path / "mads.pcap", (bytes.fromhex(row[-1]) for row in listed_mads)))
    found = [[packet["mad"][key] for key in ("class", "method", "attr_id", "status", "name")] for packet in packets]
    assert found == [[*(int(number, 16) for number in row[:4]), row[4]] for row in listed_mads]
    assert not any("status_name" in packet["mad"] for packet in packets)
