# Prometheus alert rules. They expect the processes' --http addresses in a scrape job named "relay".
groups:
  - name: relay
    rules:
      - alert: RelayProcessDown
        expr: up{job="relay"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer. `relay status` shows the error that stopped it."

      # Where targets are discovered, a process that is gone has no `up` either.
      - alert: RelayGone
        expr: >
          count by (kind, name) (last_over_time(relay_ready{kind!="replay"}[1d]))
          unless count by (kind, name) (relay_ready)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No process of {{ $labels.name }} is running. `relay status` shows the error that stopped it."

      - alert: RelayNotWorking
        expr: sum by (kind, name) (relay_role{role=~"leader|member"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.name }} is running but not working. `relay status` names the outage."

      - alert: RelayStuck
        expr: relay_stuck == 1
        labels: { severity: critical }
        annotations:
          summary: "The loop of {{ $labels.name }} on {{ $labels.instance }} has stopped turning. Restart it."

      - alert: RelayBehind
        expr: max by (kind, name) (relay_oldest_pending_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A change has waited {{ $value | humanizeDuration }} for {{ $labels.name }}."

      - alert: RelayKeepsRetrying
        expr: sum by (kind, name) (increase(relay_retries_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} keeps meeting errors. `relay status` shows the last one."

      - alert: RelayGapsStayOpen
        expr: max by (kind, name) (relay_open_gaps) > 1000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} cannot close its gaps, and will stop in time. `relay status` says why."

      - alert: RelayTableParked
        expr: max by (kind, name, topic) (relay_parked_seconds) > 60
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has parked {{ $labels.topic }}. `relay status` gives the cause and the fix."

      - alert: RelayDefinitionBlocked
        expr: max by (kind, name) (relay_blocked_definitions) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} cannot change an index or a view. `relay status` gives the cause and the fix."

      - alert: RelayDeadLetters
        expr: max by (kind, name) (relay_dead_letters) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} holds {{ $value }} dead letter(s). See `relay dead-letters list`."
