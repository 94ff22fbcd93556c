"""Logs, status, health, metrics, traces and the web page."""
