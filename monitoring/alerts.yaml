# Prometheus alert rules. List this file under `rule_files`, and name the scrape job "streamcf".
groups:
  - name: streamcf
    rules:
      - alert: StreamcfUnreachable
        expr: up{job=~"streamcf.*"} == 0 or absent(up{job=~"streamcf.*"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The server is down, cannot read its store, refuses the key, or is not being scraped.

      - alert: StreamcfWriterDown
        expr: streamcf_writer_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The writer is stopped or hung, so recommendations do not follow new events.

      - alert: StreamcfKafkaUnreachable
        # An unknown lag is NaN, the only value that differs from itself.
        expr: (streamcf_lag != streamcf_lag or streamcf_kafka_connected == 0) and streamcf_writer_up == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The writer cannot read from Kafka.

      - alert: StreamcfFallingBehind
        expr: streamcf_lag > 10000 and deriv(streamcf_lag[5m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 10,000 records wait in Kafka, and their number is not falling.

      - alert: StreamcfListsBehind
        expr: streamcf_list_age_seconds > 300 and streamcf_writer_up == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: An event or a post has waited over five minutes to reach the lists.

      - alert: StreamcfReplicaBehind
        # `resets` counts the times that the gap has shrunk.
        expr: min_over_time(streamcf_lists_lag[10m]) > 0 and resets(streamcf_lists_lag[10m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica's lists are behind its events, and not catching up. Check the builders.

      - alert: StreamcfRejectingEvents
        expr: increase(streamcf_rejected_total[10m]) > clamp_min(0.05 * delta(streamcf_events[10m]), 10)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than one event in twenty is rejected. The console shows why.

      - alert: StreamcfFailingRequests
        expr: sum without (status) (rate(streamcf_failed_requests_total{status=~"5.."}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests keep failing with 500 or 503.
