"""Brings one mirror's tables to what its relay has published: create, extend, swap, rename aside.

DDL commits by itself, and any member may run it. So each step is taken under the table's lock, from what
the database shows then, and leaves a state that the next member can finish after a crash.

A generation is stored before anything else is done for it, and that order keeps swaps safe. A member skips
older records only after it has stored their successor, so nobody swaps in a table that lacks them. And each
batch ends by checking what is stored, so older records never commit in a newer table.
"""

import logging
from dataclasses import replace
from functools import partial

from relay.core import advice
from relay.core.errors import Stop
from relay.model.names import fold_name
from relay.model.sink_tables import PREFIX
from relay.mysql import catalog
from relay.mysql.errors import Refused
from relay.mysql.session import quote
from relay.sink import inspection
from relay.sink.errors import Parked
from relay.sink.mirror import ddl, evolution, keyless
from relay.sink.mirror.alterations import Alterations
from relay.sink.mirror.attributes import follow_attributes
from relay.sink.mirror.faithful_types import require_faithful_types
from relay.sink.mirror.indexes import IndexBuilder
from relay.sink.mirror.options import MirrorOptions
from relay.sink.mirror.outgoing import Replaced
from relay.sink.mirror.survey import Survey
from relay.sink.offsets import Offsets
from relay.sink.state import Mirror, Phase, Published, store_mirror, stored_mirrors
from relay.sink.target import TargetConnection

log = logging.getLogger(__name__)


def destination(mirror: Mirror) -> str | None:
    """The table that takes the generation's records now."""
    if mirror.phase == "ended" or not mirror.published.schemas:
        return None
    return _shadow(mirror) if mirror.filling else mirror.table


def _shadow(mirror: Mirror) -> str:
    return ddl.work_name("new", mirror.generation.number, mirror.table)


class MirrorTables:
    def __init__(self, target: TargetConnection, offsets: Offsets, options: MirrorOptions) -> None:
        self._target = target
        self._offsets = offsets
        self._alterations = Alterations(target, waits=options.waits_for_ddl)
        self._indexes = IndexBuilder(target, options.excluded_indexes, waits=options.waits_for_ddl)
        self._survey: Survey | None = None
        # By topic, where this process has begun a new generation.
        self.replaced: dict[str, Replaced] = {}

    def clear_cache(self) -> None:
        self._survey = None
        self._indexes.forget()

    def require_writable(self, topic: str) -> None:
        """Raises `Parked` while DDL locks the topic's table."""
        self._alterations.require_idle(topic)
        self._indexes.require_writable(topic)

    def blocked_indexes(self) -> dict[str, str]:
        return self._indexes.blocked()

    def is_due(self, mirror: Mirror) -> bool:
        """Whether the offsets have come far enough for a swap or an ending."""
        generation = mirror.generation
        if mirror.phase == "ended":
            return False
        if generation.ended:
            return self._offsets.have_passed(generation, generation.ends)
        if self._indexes.is_pending(mirror.topic):
            return False
        return mirror.filling and self._offsets.have_passed(generation, generation.whole_at)

    def sync(self, published: Published) -> Mirror:
        """Returns the mirror as stored afterwards. Another member may have taken it past `published`."""
        self._survey = self._survey or Survey(self._target.session, self._offsets.group)
        mirror = self._survey.take_if_current(published)
        if mirror and not any(self._indexes.changes(mirror, self._survey.indexes[mirror.table])):
            return mirror
        try:
            return self._sync(published)
        except Refused as error:
            if error.is_denial:
                raise
            cause = f"The mirror of {published.generation} cannot be made as its source is. {error}"
            raise Parked(published.generation.topic, cause) from None

    def _sync(self, published: Published) -> Mirror:
        session = self._target.session
        table = published.generation.table
        if session.value("SELECT @@lower_case_table_names"):
            table = fold_name(table)
        with self._target.locked(table):
            stored = next(iter(stored_mirrors(session, table)), None)
            if stored and stored.topic != published.generation.topic and published.generation.ended:
                # The name has passed to another source table.
                return Mirror(table, self._offsets.group, "ended", published)
            if not (published.schemas or published.generation.ended) and inspection.is_view(session, table):
                # The binlog shows the renaming of a view as that of a table. The relay is about to find out.
                return Mirror(table, self._offsets.group, "filling", published)
            mirror = self._advance(table, self._ours(stored, published), published)
            if mirror != stored:
                store_mirror(session, mirror)
            if mirror.phase != "adopted" and not mirror.generation.ended and (name := destination(mirror)):
                self._indexes.follow(mirror, name)
            if self.is_due(mirror):
                mirror = self._end(mirror) if mirror.generation.ended else self._swap(mirror)
                store_mirror(session, mirror)
        return mirror

    def _ours(self, stored: Mirror | None, published: Published) -> Mirror | None:
        """The stored mirror, unless it is another topic's or another group's and has been given up."""
        generation, group = published.generation, self._offsets.group
        if stored is None or (stored.topic, stored.group) == (generation.topic, group):
            return stored
        place = self._target.session.place
        if not self._exists(destination(stored)):
            return None
        if stored.topic != generation.topic:
            raise Parked(
                generation.topic,
                f"{place}: {stored.topic} and {generation.topic} would both be mirrored as {stored.table}. "
                "Narrow --topic, and run another sink with another database.",
            )
        raise Stop(
            f"{place}: the table {stored.table} is kept by the group {stored.group}, not {group}. "
            f"Run {advice.again(group=stored.group)}, or drop {destination(stored)} to have it built again."
        )

    def _advance(self, table: str, stored: Mirror | None, published: Published) -> Mirror:
        if stored is not None and stored.published.progress > published.progress:
            published = stored.published
        if stored is None or stored.generation.number < published.generation.number:
            # Offsets that were moved without this generation's table say nothing of what it holds.
            reached = self._offsets.rewind(published.generation)
            if stored:
                self.replaced.setdefault(stored.topic, Replaced(stored.published, reached))
            mirror = self._begin(table, stored, published)
        else:
            mirror = replace(stored, published=published)
            if not self._is_in_place(stored):
                mirror = self._recover(mirror)
            else:
                self._require_columns(stored, mirror)
        if name := destination(mirror):
            self._create_or_extend(name, mirror)
        return mirror

    def _begin(self, table: str, before: Mirror | None, published: Published) -> Mirror:
        generation = published.generation
        comment = inspection.comment(self._target.session, table)
        marked = ddl.marked_generation(comment, table)
        phase: Phase = "filling"
        if generation.ended:
            phase = "ended"
        elif comment is not None and marked is None:
            self._require_adoptable(table, before, published)
            phase = "adopted"
        elif generation.snapshot == "never":
            # A member may have died after it created this generation's table.
            if marked not in (None, generation.number):
                raise Parked(
                    generation.topic,
                    f"{generation} has changed in a way that needs a snapshot ({generation.cause}), and its "
                    f"relay has --snapshot never. Run {published.resnapshot}.",
                )
            log.warning("%s has no snapshot, so its mirror holds only rows that change.", generation)
            phase = "live"
        mirror = Mirror(table, self._offsets.group, phase, published)
        self._drop_work_tables(mirror)
        if generation.ended and before is not None:
            self._end(mirror)
        return mirror

    def _require_adoptable(self, table: str, before: Mirror | None, published: Published) -> None:
        session, generation = self._target.session, published.generation
        # Only a snapshot's rows arrive, so nothing would ever delete one that the source has lost.
        may_hold_rows = before is None and generation.snapshot == "never"
        if not may_hold_rows and session.row(f"SELECT 1 FROM {quote(table)} LIMIT 1"):
            raise Parked(
                generation.topic,
                f"{session.place}: {generation} starts from nothing ({generation.cause}), and the sink "
                f"never replaces a table that it did not create. Give {table} the source's columns and empty "
                f"it, or have the sink create its own. For that, run: {inspection.renaming(session, table)}",
            )

    def _recover(self, mirror: Mirror) -> Mirror:
        """The table is not where it was: a member died after its RENAME, or somebody has replaced it."""
        generation = mirror.generation
        if self._generation_in(mirror.table) == generation.number:
            self._drop_work_tables(mirror)
            return replace(mirror, phase="live")
        if generation.ended:
            return self._end(mirror)
        log.warning("The mirror of %s is gone. Building it again from %s.", generation, generation.topic)
        self._offsets.rewind(generation)
        return self._begin(mirror.table, None, mirror.published)

    def _require_columns(self, stored: Mirror, newest: Mirror) -> None:
        """Stops if a column was dropped. Adding it again would leave it empty in the existing rows."""
        if (name := destination(stored)) is None:
            return
        session = self._target.session
        present = inspection.columns(session, name)
        expected = evolution.columns_to_expect(session, name, stored, newest)
        if lost := [each for each in expected if fold_name(each) not in present]:
            removal = (
                inspection.renaming(session, name)
                if stored.phase == "adopted"
                else f"DROP TABLE {inspection.qualified(session, name)};"
            )
            raise Parked(
                stored.topic,
                f"{session.place}: the table {name} has lost the column {lost[0]}. "
                f"To have the mirror built again, run: {removal}",
            )
        if stored.phase == "adopted":
            evolution.require_altered_by_owner(session, stored, newest)

    def _create_or_extend(self, name: str, mirror: Mirror) -> None:
        session, generation = self._target.session, mirror.generation
        keyless.require_countable(session, mirror)
        if not (present := inspection.columns(session, name)):
            self._create(name, mirror)
            present = inspection.columns(session, name)
        adopted = mirror.phase == "adopted"
        inspection.require_plain(session, name, mirror.topic, _key_collations(mirror) if adopted else None)
        if mirror.schema.version > 1 and not adopted:
            evolution.alter_in_place(session, name, mirror, partial(self._alter, mirror, name))
        elif statement := ddl.add_columns(name, mirror, present):
            if adopted:
                raise Parked(
                    mirror.topic,
                    f"{session.place}: {name} lacks columns of {generation}, and the sink never alters "
                    f"a table that it did not create. Run: {inspection.printable(session, name, statement)}",
                )
            self._alter(mirror, name, statement)
        if adopted:
            require_faithful_types(session, self._target.database.name, mirror)
        else:
            if statement := self._indexes.dropping_obstacles(mirror, name):
                self._alter(mirror, name, statement)
            follow_attributes(session, mirror, name, partial(self._alter, mirror, name))

    def _create(self, name: str, mirror: Mirror) -> None:
        try:
            self._target.alter(ddl.create_table(name, mirror, self._indexes.wanted(mirror)))
        except Refused:
            if (definition := mirror.definition) is None:
                raise
            # The attributes and the indexes then follow one by one, and those that MySQL refuses are named.
            bare = replace(mirror.published, definition=replace(definition, generation=0))
            self._target.alter(ddl.create_table(name, replace(mirror, published=bare), ()))

    def _alter(self, mirror: Mirror, table: str, statement: str, if_comment: str | None = None) -> None:
        """If it takes long, it raises `Parked` and goes on by itself. `sync` then begins anew."""
        self._indexes.interrupt(mirror.topic)
        self._alterations.run(mirror.topic, table, statement, if_comment)

    def _move(self, mirror: Mirror, table: str, statement: str) -> None:
        """For RENAME and DROP."""
        self._indexes.interrupt(mirror.topic)
        self._alterations.run_here(mirror.topic, table, statement)

    def _swap(self, mirror: Mirror) -> Mirror:
        session, table, shadow = self._target.session, mirror.table, _shadow(mirror)
        old = ddl.work_name("old", mirror.generation.number, table)
        keyless.require_nothing_owed(session, mirror, shadow)
        renames = f"{quote(shadow)} TO {quote(table)}"
        if (comment := inspection.comment(session, table)) is not None:
            if ddl.marked_generation(comment, table) is None:
                raise Parked(
                    mirror.topic,
                    f"{session.place}: the mirror of {mirror.generation} is ready, but the sink did not "
                    f"create the table {table}. Run: {inspection.renaming(session, table)}",
                )
            inspection.require_plain(session, table, mirror.topic)
            renames = f"{quote(table)} TO {quote(old)}, {renames}"
        if mirror.generation.snapshot == "rows":
            # Until InnoDB gets to it, the first reports would be planned as for an empty table.
            session.execute(f"ANALYZE TABLE {quote(shadow)}")
        self._move(mirror, table, f"RENAME TABLE {renames}")
        self._drop_work_tables(mirror)
        log.info("%s: the mirror is complete and live.", mirror.generation)
        return replace(mirror, phase="live")

    def _end(self, mirror: Mirror) -> Mirror:
        generation, table = mirror.generation, mirror.table
        self._drop_work_tables(mirror)
        marked = self._generation_in(table)
        if generation.ended == "dropped" and marked is not None:
            aside = ddl.work_name("dropped", marked, table)
            self._move(mirror, table, f"RENAME TABLE {quote(table)} TO {quote(aside)}")
            log.info("%s has been dropped or renamed. Its mirror is now %s.", generation, aside)
        return replace(mirror, phase="ended")

    def _is_in_place(self, mirror: Mirror) -> bool:
        if (table := destination(mirror)) is None:
            return True
        comment = inspection.comment(self._target.session, table)
        if mirror.phase == "adopted":
            return comment is not None
        return ddl.marked_generation(comment, mirror.table) == mirror.generation.number

    def _generation_in(self, table: str) -> int | None:
        return ddl.marked_generation(inspection.comment(self._target.session, table), table)

    def _exists(self, table: str | None) -> bool:
        return table is not None and inspection.comment(self._target.session, table) is not None

    def _drop_work_tables(self, mirror: Mirror) -> None:
        """Drops those of every generation, since a member may have died before it stored or dropped one."""
        for name in catalog.tables_like(self._target.session, f"{PREFIX}%"):
            if ddl.is_work_table_of(name, mirror.table):
                self._move(mirror, name, f"DROP TABLE {quote(name)}")


def _key_collations(mirror: Mirror) -> dict[str, str | None]:
    """Each key column, with the collation that it may have besides the exact one."""
    return {
        each.name: each.collation if ddl.has_sources_key(mirror) else None
        for each in mirror.schema.key_columns
    }
