groups:
  - name: sievework
    rules:
      - alert: SieveworkNoCheckpoint
        expr: time() - max by (store) (max_over_time(ray_sievework_checkpoint_timestamp_seconds[14d])) > 93600
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.store }} has had no checkpoint for 26 hours: a run failed, was held back, or had no input."
      - alert: SieveworkQuarantine
        expr: sum by (store, source) (ray_sievework_quarantined_rows) / sum by (store, source) (ray_sievework_rows) > 0.02
        labels: {severity: ticket}
        annotations:
          summary: "The last run quarantined over 2% of {{ $labels.source }}."
      - alert: SieveworkShardLarge
        expr: max by (store) (ray_sievework_shard_bytes) > 8e9
        labels: {severity: ticket}
        annotations:
          summary: "A shard of {{ $labels.store }} holds over 8 GB. Raise tuning.shards, or add nodes."
      - alert: SieveworkBloomFilterFull
        expr: max by (store) (ray_sievework_bloom_false_positive_rate) > 0.1
        labels: {severity: ticket}
        annotations:
          summary: "A Bloom filter of {{ $labels.store }} saves few look-ups. Results are not affected."
