# Run in this directory: sievework run input --store store --config config.yaml
# The concept codes are invented. To use SNOMED CT, set `release` to your RF2 directory.
terms:
  release: terms.csv
  fields: [diagnosis]
  encoder: false # To also map phrases by embedding, run `make models` and remove this line.
