"""Starts the command. It imports nothing beforehand, so that Ctrl-C is quiet from the first moment."""

import sys


def start() -> None:
    """Run the command, and end with status 130 if it is interrupted."""
    try:
        from narrative_cli.main import main

        main()
    except BaseException as error:
        # Compiled code reports an interrupt as the cause of another error, and DuckDB only by these words.
        is_interrupt = any(isinstance(each, KeyboardInterrupt) for each in (error, error.__cause__, error.__context__))
        if not is_interrupt and repr(error) != "RuntimeError('Query interrupted')":
            raise
        sys.exit(130)


if __name__ == "__main__":
    start()
