from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from driftsieve.io import blocks

TEXTS = st.text('a,{":\n', max_size=400).map(str.encode)


@given(data=TEXTS, step=st.sampled_from([1, 7, 64, 200]))
def test_counts_agree_with_those_of_bytes(data, step):
    lines = data.split(b"\n")[:-1]
    with mock.patch.object(blocks, "_STEP", step):
        for pattern in (b"\n", b'":', b'":a'):
            assert blocks.count(data, pattern) == data.count(pattern)
        expected = [line.count(b",") + line.count(b"{") for line in lines]
        assert blocks.counts_per_line(data, b",", b"{").tolist() == expected
