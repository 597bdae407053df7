"""A local web application in which a reviewer inspects and overrides verdicts."""
