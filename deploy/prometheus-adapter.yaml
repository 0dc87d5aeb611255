# Values for prometheus-adapter's Helm chart. Prometheus must label each series with `namespace` and `pod`.
rules:
  custom:
    - seriesQuery: 'voxtick_slots_used{namespace!="",pod!=""}'
      resources:
        overrides:
          namespace: { resource: namespace }
          pod: { resource: pod }
      name:
        as: voxtick_slot_use
      # Streams that have a slot or want one, over the slots that can play in real time.
      metricsQuery: >-
        sum by (<<.GroupBy>>) (
          avg_over_time(voxtick_slots_used{<<.LabelMatchers>>}[1m])
          + avg_over_time(voxtick_queued{<<.LabelMatchers>>}[1m])
        ) / clamp_min(sum by (<<.GroupBy>>) (max_over_time(voxtick_capacity{<<.LabelMatchers>>}[1m])), 1)
