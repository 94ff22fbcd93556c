import pytest

from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.selection import Selection
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.chunk_task import ChunkTask, KeyList, KeyRange
from relay.cdc.snapshot.reader import ChunkReader
from relay.model.generation import SchemaTopic
from relay.mysql.database import Database


@pytest.mark.parametrize(("rows", "ids"), [(KeyRange([1], 2), [2, 3]), (KeyList([[4], [1], [9]]), [1, 4])])
def test_task_reads_its_rows_without_the_excluded_columns(db, rows, ids):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, secret INT)",
        "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0)",
    )
    settings = CaptureSettings(Selection(db.name, excluded_columns=("t.secret",)))
    database = Database.from_url(db.url)
    with database.connect() as session:
        reader = ChunkReader(
            session, database, settings, Exclusions(SchemaTopic("schemas"), settings.selection)
        )
        result = reader.start(ChunkTask((db.name, "t"), 1, rows, None, columns_may_have_changed=True))
        result.finish()

    assert result.chunk.typed_rows() == [{"id": each} for each in ids]
