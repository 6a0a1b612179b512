"""Starts the command. It imports nothing beforehand, so that Ctrl-C is quiet from the first moment."""

import sys


def start() -> None:
    """Run the command, and end with status 130 if it is interrupted."""
    try:
        from narrative_cli.main import main

        main()
    except BaseException as error:
        # Compiled code reports an interrupt as the cause of another error, and DuckDB only by these words.
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, KeyboardInterrupt):
            cause = cause.__cause__ or cause.__context__
        if cause is None and repr(error) != "RuntimeError('Query interrupted')":
            raise
        sys.exit(130)


if __name__ == "__main__":
    start()
