"""Logs, metrics, traces and status reports."""
