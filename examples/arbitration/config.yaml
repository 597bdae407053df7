# Run in this directory: sievework run input --store store --config config.yaml
preset: dedup
input: {updated_at: time}
arbitration:
  key: bed
  quality: {monitor: 0.9, nurse: 0.8, archive: 0.5}
  measurements: [temperature]
