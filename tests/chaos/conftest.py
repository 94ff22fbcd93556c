import pytest

from tests.chaos.pipelines import Pipelines
from tests.chaos.servers import Servers
from tests.chaos.trial import Trial


@pytest.fixture
def make_trial(server_directory, relay, name, teardown):
    def make(seed):
        servers = Servers(server_directory(), teardown)
        teardown.callback(relay.close)
        return Trial(Pipelines(servers, relay, name, teardown), seed)

    return make
