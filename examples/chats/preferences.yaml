preset: dedup
dedup:
  fields: {metadata: [judge]}
