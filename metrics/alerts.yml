# Prometheus alert rules for vader. List this file under rule_files.
groups:
  - name: vader
    rules:
      - alert: VaderFellBack
        # A fall-back at start-up precedes the first scrape, where increase()
        # cannot see it: the second half catches a series that began above zero.
        # A peer on another host, or a transport left out on purpose, is no fault.
        expr: >
          increase(vader_fallbacks_total{reason!~"other_host|forbidden"}[15m]) > 0
          or (vader_fallbacks_total{reason!~"other_host|forbidden"} > 0
              unless last_over_time(vader_fallbacks_total[5m] offset 15m))
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} put a peer on a slower path ({{ $labels.reason }})"
          description: "Run vader info where the program runs, for the cause and the cure."

      - alert: VaderBackPressure
        expr: sum without (transport) (rate(vader_blocked_send_seconds_total[5m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Sends from {{ $labels.instance }} wait more than half of the time"
          description: "A peer receives more slowly than this endpoint sends, or never receives some tag."

      - alert: VaderPeersLost
        expr: increase(vader_peers_lost_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} lost a peer"
          description: "A peer was killed, exited without closing, or became unreachable."

      - alert: VaderProtocolErrors
        expr: increase(vader_protocol_errors_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} dropped a peer for breaking the protocol"
          description: "The peer has corrupted its shared memory, or is hostile."
