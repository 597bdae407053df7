"""Lists input files and reads them as batches.

`listing` expands paths into files, and `splits` divides the files into tasks. `reader` passes each
split to a parser in `formats`, which yields row chunks. `table_builder` joins the chunks into a
table, and `batch_builder` maps that table to a `Batch`.
"""
