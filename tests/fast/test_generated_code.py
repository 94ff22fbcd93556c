import gc
import linecache
import traceback

import pytest

from relay.binlog.rows.table_map import parse_table_map
from relay.core.codegen import Scope
from relay.core.errors import Stop
from relay.formats.envelope import RecordOptions
from tests.fast.recording import rows_events
from tests.records.paths import stream_records


def test_traceback_shows_the_generated_line_that_failed():
    scope = Scope()
    divide = scope.function("divide", "n", ["one = 1", "return one / n"])
    scope.function("other", "n", ["return n"])

    with pytest.raises(ZeroDivisionError) as failure:
        divide(0)

    last = traceback.extract_tb(failure.tb)[-1]
    assert (last.name, last.line) == ("divide", "return one / n")


def test_traceback_of_the_row_loop_shows_its_source_but_no_column_name():
    event = rows_events("orders")[0]
    event.body = event.body[:-1]

    with pytest.raises(Stop) as failure:
        stream_records([event], RecordOptions())

    last = traceback.extract_tb(failure.value.__cause__.__traceback__)[-1]
    source = "".join(linecache.getlines(last.filename))
    assert last.line in map(str.strip, source.splitlines())
    assert source.startswith("def encode_rows(")
    assert not any(name in source for name in ("email", "total", parse_table_map(event.table_map).table))


def test_source_is_forgotten_with_its_function():
    function = Scope().function("one", "", ["return 1"])
    filename = function.__code__.co_filename
    assert linecache.getline(filename, 2) == "    return 1\n"

    del function
    gc.collect()

    assert filename not in linecache.cache
