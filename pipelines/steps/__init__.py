"""Cleaning steps. `base` defines their protocols, and `registry` lists them in execution order."""
