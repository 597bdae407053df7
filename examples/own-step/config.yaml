steps:
  - house_rules:cut_signature
  - use: house_rules:drop_drafts
    options: {marker: "[draft]"}
