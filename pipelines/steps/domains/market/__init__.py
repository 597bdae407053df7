"""Market data: times, report fields, and anomalies."""
