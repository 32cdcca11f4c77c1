"""The data scoreboard: compares the values in each response with the model's. It knows no cycles."""

from hwlwr.design.flags import Flag
from hwlwr.verify.testbench.transactions import Outcome, Transaction

__all__ = ["Scoreboard"]


def _format_words(words: list[int]) -> str:
    return f"[{', '.join(map(hex, words))}]"


class Scoreboard:
    """Checks completed transactions, and counts their coverage points in `outcome`."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def check_response(self, transaction: Transaction) -> list[str]:
        """Return a message for each wrong value. With no expected response, store the actual one."""
        self._record_coverage(transaction)
        expected = transaction.request.expected
        if expected is None:
            self._outcome.responses.append(transaction.response)
            return []
        errors = [
            f"{port} is {transaction.outputs[port]:#x}, not {value:#x}"
            for port, value in expected.ports.items()
            if transaction.outputs[port] != value
        ]
        if expected.slopes is not None and transaction.slopes != expected.slopes:
            errors.append(
                f"slopes are {_format_words(transaction.slopes)}, not {_format_words(expected.slopes)}"
            )
        return errors

    def _record_coverage(self, transaction: Transaction) -> None:
        if transaction.request.kind == "query":
            self._outcome.record_coverage("lookup")
            for flag in Flag(transaction.outputs["answer_flags"]):
                self._outcome.record_coverage(f"flag {flag.name}")
        for point in transaction.request.coverage_points:
            self._outcome.record_coverage(point)
