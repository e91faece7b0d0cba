"""Tables of small calls, run on a real release and on bridge by the `table_*` cases."""
