"""What every other package needs: errors, shutdown, back-off, redaction, activity and format versions."""
