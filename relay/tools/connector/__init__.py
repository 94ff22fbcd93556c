"""Translates the settings of a Debezium MySQL connector into the options of `relay cdc`."""
