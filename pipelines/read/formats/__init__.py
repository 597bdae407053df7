"""One parser for each input format. Each takes a `ReadContext` and yields `RowChunk`s."""
