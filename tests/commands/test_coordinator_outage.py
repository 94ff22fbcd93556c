import sys

# In a process of its own, because the fault is an abort.
SCRIPT = """
import pathlib, sys, time
from relay.core.errors import Retry
from relay.kafka import admin, group_admin
from relay.kafka.cluster import Cluster

def pause_for(step):
    print(step, flush=True)
    while not pathlib.Path(step).exists():
        time.sleep(0.01)

group_admin.REQUEST_TIMEOUT = admin.REQUEST_TIMEOUT = 60
client = admin.Admin(Cluster(sys.argv[1]), admin.TopicShape())
group_admin.group_members(client, "group")
pause_for("stall")
group_admin.REQUEST_TIMEOUT = admin.REQUEST_TIMEOUT = 2
try:
    group_admin.group_members(client, "group")
except Retry:
    pause_for("restore")
group_admin.REQUEST_TIMEOUT = admin.REQUEST_TIMEOUT = 60
print("members:", group_admin.group_members(client, "group"))
"""


def test_coordinator_that_answers_after_a_time_out_does_not_abort_the_process(proxied_kafka, relay, tmp_path):
    _, proxy = proxied_kafka
    process = relay.spawn(sys.executable, "-c", SCRIPT, proxy.address, cwd=tmp_path)
    process.wait_for_log("stall")
    proxy.stall_new_connections()
    (tmp_path / "stall").touch()
    process.wait_for_log("restore")

    proxy.restore()
    (tmp_path / "restore").touch()

    result = process.wait()
    assert (result.code, result.stdout.splitlines()[-1]) == (0, "members: []")
