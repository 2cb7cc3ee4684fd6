rule_files:
  - ../alerts.yml

tests:
  - name: a fall-back alerts for a while, also one that precedes the first scrape
    interval: 1m
    input_series:
      - series: 'vader_fallbacks_total{instance="never",reason="cma_refused"}'
        values: 0x60
      - series: 'vader_fallbacks_total{instance="far",reason="other_host"}'
        values: 1+1x60
      - series: 'vader_fallbacks_total{instance="at-start",reason="cma_refused"}'
        values: 1x60
      - series: 'vader_fallbacks_total{instance="later",reason="cma_refused"}'
        values: 0x29 1x30
    alert_rule_test:
      - alertname: VaderFellBack
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: at-start, reason: cma_refused}
            exp_annotations:
              summary: at-start put a peer on a slower path (cma_refused)
              description: &cure Run vader info where the program runs, for the cause and the cure.
      - alertname: VaderFellBack
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: later, reason: cma_refused}
            exp_annotations:
              summary: later put a peer on a slower path (cma_refused)
              description: *cure
      - alertname: VaderFellBack
        eval_time: 55m

  - name: back-pressure alerts only when it is heavy and lasts
    interval: 1m
    input_series:
      - series: 'vader_blocked_send_seconds_total{instance="light",transport="shm"}'
        values: 0+6x30
      - series: 'vader_blocked_send_seconds_total{instance="brief",transport="shm"}'
        values: 0x14 0+60x5 300x10
      - series: 'vader_blocked_send_seconds_total{instance="heavy",transport="shm"}'
        values: 0+20x30
      - series: 'vader_blocked_send_seconds_total{instance="heavy",transport="tcp"}'
        values: 0+20x30
    alert_rule_test:
      - alertname: VaderBackPressure
        eval_time: 8m
      - alertname: VaderBackPressure
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: heavy}
            exp_annotations:
              summary: Sends from heavy wait more than half of the time
              description: A peer receives more slowly than this endpoint sends, or never receives some tag.

  - name: a lost or dropped peer alerts, and a restart does not
    interval: 1m
    input_series:
      - series: 'vader_peers_lost_total{instance="a"}'
        values: 0x4 1x40
      - series: 'vader_peers_lost_total{instance="restarted"}'
        values: 3x4 0x40
      - series: 'vader_protocol_errors_total{instance="a"}'
        values: 0x29 1x10
    alert_rule_test:
      - alertname: VaderPeersLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a lost a peer
              description: A peer was killed, exited without closing, or became unreachable.
      - alertname: VaderPeersLost
        eval_time: 35m
      - alertname: VaderProtocolErrors
        eval_time: 10m
      - alertname: VaderProtocolErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a dropped a peer for breaking the protocol
              description: The peer has corrupted its shared memory, or is hostile.
