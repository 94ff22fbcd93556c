"""The publishing loop, which commits a source's records together with its position."""
