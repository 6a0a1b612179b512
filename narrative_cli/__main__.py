"""Starts the command. It imports nothing beforehand, so that Ctrl-C is quiet from the first moment."""

import sys


def start() -> None:
    """Run the command, and end with status 130 if it is interrupted."""
    try:
        from narrative_cli.main import main

        main()
    except BaseException as error:
        # DuckDB and compiled code report an interrupt as an error of their own, which was caused by it.
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, KeyboardInterrupt):
            cause = cause.__cause__ or cause.__context__
        if cause is None:
            raise
        sys.exit(130)


if __name__ == "__main__":
    start()
