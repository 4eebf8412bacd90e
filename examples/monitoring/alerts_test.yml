# For `promtool test rules`. Each alert fires for the source "bad", and not for "good".
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'waggle_latency_seconds_count{source="bad"}', values: 0+100x30}
      - {series: 'waggle_latency_seconds_count{source="good"}', values: 0+100x30}
      - {series: 'waggle_late_total{source="bad"}', values: 0+10x30}
      - {series: 'waggle_late_total{source="good"}', values: 0+4x30}
      - {series: 'waggle_arrived_total{source="bad"}', values: 0+100x30}
      - {series: 'waggle_arrived_total{source="good"}', values: 0+1000x30}
      - {series: 'waggle_refused_total{source="bad",reason="stalled"}', values: 0+1x30}
      - {series: 'waggle_refused_total{source="bad",reason="too_late"}', values: 0+1x30}
      - {series: 'waggle_refused_total{source="good",reason="stalled"}', values: 3+0x30}
      - {series: 'waggle_refused_total{source="good",reason="too_late"}', values: 0+1x30}
      - {series: 'waggle_stage_held_back{source="bad",stage="save"}', values: 1+0x30}
      - {series: 'waggle_stage_held_back{source="good",stage="save"}', values: 0+0x19 1}
      - {series: 'waggle_running{source="bad"}', values: 8+0x30}
      - {series: 'waggle_running{source="good"}', values: 8+0x30}
      - {series: 'waggle_limit{source="bad"}', values: 8+0x30}
      - {series: 'waggle_limit{source="good"}', values: 64+0x30}
      - {series: 'waggle_level{source="bad"}', values: 4+0x30}
      - {series: 'waggle_level{source="good"}', values: 4+0x30}
      - {series: 'waggle_waiting{source="bad"}', values: 5+0x30}
      - {series: 'waggle_waiting{source="good"}', values: 5+0x30}
      - {series: 'waggle_shadow{source="bad"}', values: 1+0x30}
      - {series: 'waggle_shadow{source="good"}', values: 0+0x30}
    promql_expr_test:
      - expr: count by (alertname, source) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="WaggleWorkIsLate",source="bad"}', value: 1}
          - {labels: '{alertname="WaggleRefusesWork",source="bad"}', value: 1}
          - {labels: '{alertname="WaggleGateStalled",source="bad"}', value: 1}
          - {labels: '{alertname="WaggleStageHeldBack",source="bad"}', value: 1}
          - {labels: '{alertname="WaggleAtItsLimit",source="bad"}', value: 1}
          - {labels: '{alertname="WaggleShadowSeesOverload",source="bad"}', value: 1}
