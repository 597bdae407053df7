# Run in this directory: sievework run input --store store --config config.yaml
preset: dedup
market:
  zones: {nyse: America/New_York, lse: Europe/London}
  ticks: {history: 20} # The default of 200 windows is longer than the sample.
  formats: {currency: currency, price: decimal(2)}
