# Prometheus alert rules for Waggle. The thresholds are a place to start.
groups:
  - name: waggle
    rules:
      - alert: WaggleWorkIsLate
        # The count has one name from waggleprom, and another through OpenTelemetry.
        expr: rate(waggle_late_total[5m]) / (rate(waggle_latency_seconds_count[5m]) or rate(waggle_latency_count_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the work at {{ $labels.source }} misses its target"

      - alert: WaggleRefusesWork
        expr: sum without (reason) (rate(waggle_refused_total[5m])) / rate(waggle_arrived_total[5m]) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} refuses {{ $value | humanizePercentage }} of its work for lack of capacity"

      - alert: WaggleGateStalled
        expr: increase(waggle_refused_total{reason="stalled"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Nothing moves at {{ $labels.source }}: its back end hangs, or a permit is never left"

      - alert: WaggleStageHeldBack
        expr: avg_over_time(waggle_stage_held_back[5m]) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Stage {{ $labels.stage }} of {{ $labels.source }} gets no more workers: its calls may hang"

      - alert: WaggleAtItsLimit
        expr: waggle_running >= waggle_limit and waggle_waiting > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Work waits for the limit of {{ $labels.source }}"

      - alert: WaggleShadowSeesOverload
        expr: waggle_running > waggle_level and waggle_shadow == 1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.source }} would be holding work back if it were not in shadow mode"
