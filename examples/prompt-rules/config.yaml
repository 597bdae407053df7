# Run in this directory, after `make models`:
#   sievework rules test risk.yaml labelled.jsonl --config config.yaml --tolerance 20
#   sievework run input --store store --config config.yaml
# This model is small enough for a laptop, but too small for real use.
# The labelled examples are invented and model-labelled.
prompts:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  # server: http://localhost:8080/v1
  max_tokens: 120
  rules: [risk.yaml]
