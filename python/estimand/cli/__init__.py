"""The `estimand` command."""

import sys
import traceback

from typer import Typer

from estimand.cli.merge import merge
from estimand.cli.report import report
from estimand.cli.run import StudyFailed, run
from estimand.cli.summarize import summarize

# A refusal or a bad file, and an error in the study's own code. Typer gives 2 for bad usage and
# 130 for Ctrl-C, and SIGTERM gives 143.
REFUSED, STUDY_FAILED = 1, 3

app = Typer(
    help="Monte Carlo studies of statistical estimators.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (run, merge, report, summarize):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="estimand")
    except StudyFailed as failure:
        traceback.print_exception(failure.__cause__)
        sys.exit(STUDY_FAILED)
    except (ValueError, TypeError, OSError, MemoryError) as error:
        print(f"estimand: {error}", file=sys.stderr)
        sys.exit(REFUSED)
