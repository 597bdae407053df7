"""Steps for market data, medical terminology, citations and conflicting sources."""
