"""Plans, executes and commits runs and store operations. No other package commits.

A run goes through `plan.make_plan`, then `run.execute_run`, which ends with `log_entry.commit_run`.
"""
