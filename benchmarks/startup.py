"""How long `narrative --help` takes, beside an interpreter that does nothing."""

import subprocess
import sys
import time

BAR, ROUNDS = 0.5, 10


def best(*arguments: str) -> float:
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    return min(times)


def main() -> int:
    bare, command = best("-c", "pass"), best("-m", "narrative_cli", "--help")
    print(f"narrative --help: {command:.3f} s (at most {BAR}), {command / bare:.1f} times the bare interpreter")
    return int(command > BAR)


if __name__ == "__main__":
    sys.exit(main())
