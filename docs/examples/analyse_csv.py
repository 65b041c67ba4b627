#!/usr/bin/env python3
"""Uploads a CSV, analyses it with pandas, fetches a chart, pauses the sandbox, and carries on where it left off.

pip install e2b-code-interpreter
. build/node.env
python3 docs/examples/analyse_csv.py revenue.png
"""

import base64
import os
import sys
from pathlib import Path

from e2b_code_interpreter import Execution, Sandbox

SALES = """\
month,region,revenue
January,North,120
January,South,80
February,North,150
February,South,95
March,North,130
March,South,160
"""

ANALYSIS = """
import pandas as pd

sales = pd.read_csv("sales.csv")
totals = sales.groupby("region")["revenue"].sum()
totals.plot.bar(title="Revenue by region", rot=0)
totals.to_dict()
"""


def run(sandbox: Sandbox, code: str) -> Execution:
    execution = sandbox.run_code(code)
    if execution.error:
        sys.exit(execution.error.traceback or execution.error.value)
    return execution


def main(chart_file: Path) -> None:
    sandbox = Sandbox.create()
    try:
        sandbox.files.write("sales.csv", SALES)
        analysis = run(sandbox, ANALYSIS)
        print("Revenue:", analysis.text)

        figure = next(result for result in analysis.results if result.png)
        chart_file.write_bytes(base64.b64decode(figure.png))
        print(f"Saved '{figure.chart.title}' as {chart_file}")

        # Paused, it takes no memory. The DataFrame is still there afterwards.
        sandbox.pause()
        print("State:", sandbox.get_info().state.value)
        sandbox = Sandbox.connect(sandbox.sandbox_id)
        print("Best month:", run(sandbox, 'sales.groupby("month")["revenue"].sum().idxmax()').text)
    finally:
        sandbox.kill()


if __name__ == "__main__":
    if len(sys.argv) != 2 or "E2B_API_URL" not in os.environ:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
