"""Write a synthetic packet capture, and the flows that are in it.

    python examples/make_capture.py FOLDER

`traffic.pcap` is for sensors to read as a file. `truth.csv` has its flows, with their labels.
Frames are padded to Ethernet's least size, as on a wire.
"""

import csv
import ipaddress
import random
import struct
import sys
from pathlib import Path

START = 1_709_539_200  # 2024-03-04 08:00 UTC
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
NUMBERS = {"tcp": 6, "udp": 17}


def checksum(data):
    total = sum(struct.unpack(f"!{len(data) // 2}H", data[: len(data) // 2 * 2]))
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return struct.pack("!H", ~total & 0xFFFF)


def ip_packet(source, destination, protocol, body):
    ends = [ipaddress.ip_address(end) for end in (source, destination)]
    addresses = ends[0].packed + ends[1].packed
    if ends[0].version == 6:
        return struct.pack("!IHBB", 6 << 28, len(body), NUMBERS[protocol], 64) + addresses + body
    head = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(body), 1, 0, 64, NUMBERS[protocol])
    return head + checksum(head + addresses) + addresses + body


def frame(packet, is_reply):
    cards = [b"\x02\0\0\0\0\x01", b"\x02\0\0\0\0\x02"]
    kind = b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"
    return (cards[not is_reply] + cards[is_reply] + kind + packet).ljust(60, b"\0")


def session(asked, answered):
    """A whole TCP connection, as (is a reply, flags, bytes of data) for each packet."""
    packets = [(False, SYN, 0), (True, SYN | ACK, 0), (False, ACK, 0)]
    for is_reply, size in ((False, asked), (True, answered)):
        packets += [(is_reply, PSH | ACK, min(1400, size - at)) for at in range(0, size, 1400)]
        packets.append((not is_reply, ACK, 0))
    return [*packets, (False, FIN | ACK, 0), (True, FIN | ACK, 0), (False, ACK, 0)]


def conversation(rng):
    """Its label, source, destination, protocol, port and packets."""
    host, server = f"10.0.0.{rng.randrange(10, 40)}", f"198.51.100.{rng.randrange(1, 60)}"

    def size(mean):
        return 1 + int(rng.lognormvariate(mean, 0.7))

    lookup = [(False, 0, rng.randrange(28, 60)), (True, 0, rng.randrange(60, 200))]
    refusal = [(False, SYN, 0), (True, RST | ACK, 0)]
    kinds = {
        40: ("benign", host, server, "tcp", 443, session(size(6.5), size(8.5))),
        25: ("benign", host, "10.0.0.2", "udp", 53, lookup[: rng.choices([1, 2], [1, 20])[0]]),
        5: ("benign", "2001:db8::10", "2001:db8:1::1", "tcp", 443, session(size(6), size(8))),
        12: (
            "scan",
            "10.0.0.66",
            host,
            "tcp",
            rng.randrange(1, 1024),
            refusal[: rng.randint(1, 2)],
        ),
        10: ("c2", host, "203.0.113.7", "tcp", 8443, session(size(5.3), size(5))),
        6: ("theft", host, server, "tcp", 443, session(size(9.5), size(6))),
    }
    return rng.choices(list(kinds.values()), list(kinds))[0]


def write(folder, n_flows=2000, seed=0):
    folder, rng = Path(folder), random.Random(seed)
    folder.mkdir(parents=True, exist_ok=True)
    frames, flows = [], []
    for number in range(n_flows):
        label, source, destination, protocol, port, packets = conversation(rng)
        ends, ports = (source, destination), (20_000 + number, port)
        first = now = START * 10**6 + number * 200_000 + rng.randrange(1000, 100_000)
        sent, counts, sizes = [1000, 5000], [0, 0], [0, 0]
        for place, (is_reply, flags, size) in enumerate(packets):
            now += rng.randrange(2000, 30_000) if place else 0
            way = struct.pack("!HH", ports[is_reply], ports[not is_reply])
            if protocol == "udp":
                head = way + struct.pack("!HH", 8 + size, 0)
            else:
                heard = sent[not is_reply] if flags & ACK else 0
                head = way + struct.pack("!IIBBHI", sent[is_reply], heard, 80, flags, 65535, 0)
                sent[is_reply] += size + bool(flags & (SYN | FIN))
            packet = ip_packet(ends[is_reply], ends[not is_reply], protocol, head + bytes(size))
            frames.append((now, frame(packet, is_reply)))
            counts[is_reply] += 1
            sizes[is_reply] += len(packet)
        times = first / 1e6, (now - first) / 1e6
        flows.append(
            [*times, source, ports[0], destination, port, protocol, *sizes, *counts, label]
        )
    with (folder / "traffic.pcap").open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for time, data in sorted(frames):
            file.write(struct.pack("<IIII", *divmod(time, 10**6), len(data), len(data)) + data)
    header = "time duration source source_port destination destination_port protocol"
    header += " bytes_sent bytes_received packets_sent packets_received label"
    with (folder / "truth.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *flows])


if __name__ == "__main__":
    write(sys.argv[1])
