"""The op table and the generic tests that it drives.

`table/` has a row for each op, written in the words of `rows.py`. `modes.py` turns a row into
cases, and `running.py` runs a case under one framework, as subject or as reference.

    pytest "tests/python/ops/test_op_table.py::test_op[conv2d-packed]"
    pytest tests/python/ops -k gradient --tb=line

By default each test runs a fixed choice of cases that has every sample, dtype, layout and form at
least once. ONEFLOW_TEST_FULL=1 runs them all. `--log-cli-level=DEBUG` names each case before it
runs, which finds one that crashes.
"""
