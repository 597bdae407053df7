# This example requires the extra `citations`.
# Run in this directory: sievework run input --store store --config config.yaml
citations: {references: references, date: date}
