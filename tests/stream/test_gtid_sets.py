import random

import pytest

from relay.binlog.protocol.gtid import Gtid, GtidSet

SERVER = "3e11fa47-71ca-11e1-9e33-c80aa9429562"


def test_sets_behave_like_plain_sets_of_numbers():
    everything = [Gtid(source, number) for source in (SERVER, f"{SERVER}:tag") for number in range(1, 25)]
    for seed in range(200):
        chance = random.Random(seed)
        plain = [chance.sample(everything, chance.randrange(len(everything))) for _ in range(2)]
        first, second = GtidSet(), GtidSet()
        for gtids, members in zip((first, second), plain, strict=True):
            for gtid in members:
                gtids.add(gtid)

        rest = GtidSet.parse(str(first - second))
        first.update(second)

        assert {each for each in everything if each in rest} == set(plain[0]) - set(plain[1])
        assert {each for each in everything if each in first} == {*plain[0], *plain[1]}


def test_set_is_read_as_people_paste_it():
    pasted = f" {SERVER.upper()}:7:1-3:4:Batch:2,\\n\r\n{SERVER}:5-6,"

    assert str(GtidSet.parse(pasted)) == f"{SERVER}:1-7,{SERVER}:batch:2"


@pytest.mark.parametrize(
    "text", [SERVER, f"{SERVER}:0", f"{SERVER}:5-3", f"{SERVER}:tag", "0-1-100", f"{SERVER}:1-"]
)
def test_what_is_no_set_is_refused(text):
    with pytest.raises(ValueError):
        GtidSet.parse(text)
